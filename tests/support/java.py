"""Java, and the libraries that Maven fetches for it."""

import fcntl
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.programs import MissingProgram, cache_directory, find_program

JVM_FLAGS = ("-Xms64m", "-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")

_INSTALL_JAVA = "Java 17 or newer (Debian: openjdk-17-jre-headless)"
_LOGGING = (
    "org.slf4j:slf4j-simple:1.7.36"  # Kafka brings no logging back end, and says only in its log that it is ready
)
_POM = """\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>streamctx</groupId><artifactId>tests</artifactId><version>1</version>
  <dependencies>{}</dependencies>
</project>
"""
_DEPENDENCY = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"


class ToolError(RuntimeError):
    """A server could not be fetched, set up or started."""


def find_java() -> str:
    java = find_program("java", install=_INSTALL_JAVA)
    answer = subprocess.run([java, "-version"], capture_output=True, text=True, check=False)
    version = re.search(r'version "(\d+)', answer.stderr)
    if version is None or int(version[1]) < 17:
        raise MissingProgram(f"{java} cannot run Kafka: install {_INSTALL_JAVA}")
    return java


def jars(name: str, *artifacts: str) -> Path:
    """Return a directory in the user's cache with the jars of each `group:artifact:version`. Maven fills it once."""
    cache = cache_directory()
    with (cache / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (cache / name).exists():
            maven = find_program("mvn", install="Maven (Debian: maven)")
            print(f"Fetching {name} into {cache}", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                dependencies = "".join(_DEPENDENCY.format(*each.split(":")) for each in (*artifacts, _LOGGING))
                (pom := Path(scratch, "pom.xml")).write_text(_POM.format(dependencies))
                goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
                run(maven, "--batch-mode", "--quiet", "--file", pom, goal)
                shutil.move(Path(scratch, "target", "dependency"), cache / name)
    return cache / name


def run(*command: str | Path) -> None:
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if result.returncode != 0:
        raise ToolError(f"{Path(command[0]).name} exited with {result.returncode}:\n{errors_in(result.stdout)}")


def errors_in(log: str) -> str:
    """Return the lines of a log that say what went wrong, or else its end."""
    lines = log.splitlines()
    errors = [line for line in lines if re.search(r"ERROR|Exception\b", line)]
    return "\n".join(errors[:10] or lines[-20:])
