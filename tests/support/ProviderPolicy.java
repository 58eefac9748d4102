import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** A stand-in for providers' rules on new topics, as their manuals give them. A topic's name picks the provider. */
public class ProviderPolicy implements CreateTopicPolicy {
    private static final long LEAST_CLOUD_SEGMENT = 52_428_800L;
    private static final Set<String> SERVERLESS_SETTINGS =
            Set.of("cleanup.policy", "compression.type", "max.message.bytes", "retention.bytes", "retention.ms");

    @Override
    public void validate(RequestMetadata request) {
        String topic = request.topic();
        request.configs().forEach((name, value) -> {
            if (topic.startsWith("cloud-") && name.equals("segment.bytes") && Long.parseLong(value) < LEAST_CLOUD_SEGMENT) {
                throw new PolicyViolationException("Config property '" + name + "' is lower than the minimum");
            }
            if (topic.startsWith("serverless-") && !SERVERLESS_SETTINGS.contains(name)) {
                throw new PolicyViolationException("can't alter topic configuration " + name);
            }
            if (topic.startsWith("fixed-segments-") && name.equals("segment.bytes")) {
                throw new PolicyViolationException("segment.bytes is fixed");
            }
            if (topic.startsWith("terse-") && !name.startsWith("retention.") && !name.equals("cleanup.policy")) {
                throw new PolicyViolationException("no");
            }
        });
    }

    @Override
    public void configure(Map<String, ?> configs) {}

    @Override
    public void close() {}
}
