"""`parity translate` and `parity differences`."""

from argparse import Namespace

from ..adapters import ADAPTERS
from ..errors import ParityError
from ..execution.pool import Pool
from ..ledger import CAUSES
from ..ledger.cause import Kind
from ..tools.differences import wording
from ..tools.differences.answers import answers
from ..tools.differences.installed import installed
from ..tools.differences.search import Query, implementations_named, search
from ..tools.translate.translation import translate


def translated(arguments: Namespace) -> int:
    with Pool(arguments.python) as pool:
        workers = None if arguments.no_verify else pool
        result = translate(arguments.call, arguments.to, workers, arguments.backend, arguments.soft_targets)
    print(result)
    if result.obstacle and not arguments.no_verify:
        raise ParityError(f"the code was not verified, because {result.obstacle}. Use --python, or --no-verify")
    return int(not (result.verified or arguments.no_verify))


def searched(arguments: Namespace) -> int:
    versions = installed(arguments.python)
    query = Query(*(tuple(getattr(arguments, name)) for name in ("words", "impl", "loss", "dtype")))
    query.validate()
    if query.words and all(word in CAUSES for word in query.words):
        names = implementations_named(query.implementations) or [name for name in ADAPTERS if name != "numpy"]
        with Pool(arguments.python) as pool:
            for number, entry in enumerate(CAUSES[word] for word in query.words):
                lines = answers(pool, entry, names) if arguments.run and entry.kind is not Kind.SLIP else []
                print("\n" * bool(number) + wording.in_full(entry, versions, lines))
        return 0
    if arguments.run:
        raise ParityError("--run needs the name of an entry, as in: parity differences weight-by-label --run")
    chosen = None if arguments.all_releases else versions
    print(wording.listing(search(query, chosen), chosen))
    return 0
