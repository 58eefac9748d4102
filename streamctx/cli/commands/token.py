"""`streamctx token`: make, list or revoke personal tokens."""

import argparse
from typing import get_args

from streamctx.cli import options
from streamctx.cli.connection import add_connection, connect_over_http
from streamctx.cli.output import print_json
from streamctx.cli.terminal import CommandError, UsageError, say
from streamctx.core.people import Role
from streamctx.files.report import count

_DAY = 86_400


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", type=options.identifier, metavar="NAME", help="whose token it is")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--list", action="store_true", help="list the tokens in force: everyone's, or one person's")
    add("--revoke", action="store_true", help="revoke all of this person's tokens")
    parser.add_argument("--role", choices=get_args(Role), help="what it allows (annotator)")
    parser.add_argument("--contexts", metavar="A,B", help="its contexts, as names or patterns with * and ? (all)")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--expires", metavar="TIME", help="when it ends")
    add("--days", type=options.positive, metavar="N", help="for how long it holds (30)")
    add_connection(parser)


def main(args: argparse.Namespace) -> None:
    """Print a new token alone on stdout, so that a script can take it."""
    if args.name is None and not args.list:
        raise UsageError("give a NAME, or --list")
    if (args.list or args.revoke) and (args.role or args.contexts or args.expires or args.days):
        raise UsageError("--role, --contexts, --expires and --days are for a new token")
    with connect_over_http(args) as daemon:
        if args.list:
            print_json(daemon.tokens(args.name))
        elif args.revoke:
            if not (revoked := daemon.revoke_tokens(args.name)):
                raise CommandError(f"{args.name!r} has no token in force; names are case-sensitive")
            say(f"revoked {count(revoked, 'token')}")
        else:
            issued = daemon.issue_token(
                args.name,
                role=args.role or "annotator",
                contexts=None if args.contexts is None else args.contexts.split(","),
                expires=args.days * _DAY if args.days else args.expires,
            )
            say(f"made a token for the {issued.role} {args.name!r}, until {issued.expires}; it is not shown again")
            print(issued.token)
