"""Twelve small repository tasks. Each has its request, its files, a hidden test and a known solution."""

from typing import NamedTuple


class Task(NamedTuple):
    name: str
    request: str
    files: dict[str, str]
    test: str
    solution: dict[str, str]


TASKS = [
    Task(
        "last-page",
        "pages.count loses the last page when it is not full. Fix it.",
        {"pages.py": "def count(items, size):\n    return items // size\n"},
        "from pages import count\nassert [count(n, 10) for n in (0, 1, 10, 11)] == [0, 1, 1, 2]",
        {"pages.py": "def count(items, size):\n    return -(-items // size)\n"},
    ),
    Task(
        "shared-default",
        "Items from one customer's cart turn up in another's. Find the cause and fix it.",
        {"cart.py": "class Cart:\n    def __init__(self, items=[]):\n        self.items = items\n"},
        "from cart import Cart\nCart().items.append(1)\nassert Cart().items == [] and Cart([2]).items == [2]",
        {"cart.py": "class Cart:\n    def __init__(self, items=()):\n        self.items = list(items)\n"},
    ),
    Task(
        "rename",
        "Rename the function tax to vat everywhere. The old name must be gone.",
        {
            "rates.py": "def tax(net):\n    return net // 5\n",
            "bill.py": "from rates import tax\ndef total(net):\n    return net + tax(net)\n",
        },
        "import rates, bill\nassert rates.vat(10) == 2 and bill.total(10) == 12\n"
        "assert not hasattr(rates, 'tax')",
        {
            "rates.py": "def vat(net):\n    return net // 5\n",
            "bill.py": "from rates import vat\ndef total(net):\n    return net + vat(net)\n",
        },
    ),
    Task(
        "quoted-commas",
        "rows.parse breaks on quoted cells that hold commas. Make it read a line of CSV properly.",
        {"rows.py": "def parse(line):\n    return line.split(',')\n"},
        "from rows import parse\nassert parse('a,\"b,\"\"c\",') == ['a', 'b,\"c', '']",
        {"rows.py": "import csv\ndef parse(line):\n    return next(csv.reader([line]))\n"},
    ),
    Task(
        "split-cents",
        "money.split must never lose a cent. The first shares get the extra ones.",
        {"money.py": "def split(cents, n):\n    return [cents // n] * n\n"},
        "from money import split\nassert split(101, 3) == [34, 34, 33] and split(1, 2) == [1, 0]",
        {"money.py": "def split(cents, n):\n    return [cents // n + (i < cents % n) for i in range(n)]\n"},
    ),
    Task(
        "versions",
        "The updater thinks that 1.9 is newer than 1.10. Fix it.",
        {
            "update.py": "from order import key\ndef newest(names):\n    return max(names, key=key)\n",
            "order.py": "def key(name):\n    return float(name)\n",
        },
        "from update import newest\nassert newest(['1.9', '1.10']) == '1.10'\n"
        "assert newest(['2.0', '1.99']) == '2.0'",
        {"order.py": "def key(name):\n    return [int(part) for part in name.split('.')]\n"},
    ),
    Task(
        "import-cycle",
        "`import shop` fails. Fix it, and keep shop.label and stock.line working.",
        {
            "shop.py": "from stock import line\nUNIT = 'kg'\ndef label(n):\n    return line(n) + '!'\n",
            "stock.py": "from shop import UNIT\ndef line(n):\n    return f'{n} {UNIT}'\n",
        },
        "import shop, stock\nassert shop.label(2) == '2 kg!' and stock.line(1) == '1 kg'",
        {"stock.py": "def line(n):\n    from shop import UNIT\n    return f'{n} {UNIT}'\n"},
    ),
    Task(
        "from-the-spec",
        "Write slug.py as SPEC.md describes.",
        {
            "SPEC.md": "slug(text) lowers the text and joins its runs of ASCII letters and digits with "
            "dashes. With no such runs it gives 'untitled'.\n"
        },
        "from slug import slug\nassert slug(' Hi,  You 2! ') == 'hi-you-2' and slug('?') == 'untitled'",
        {
            "slug.py": "import re\ndef slug(text):\n"
            "    return '-'.join(re.findall('[a-z0-9]+', text.lower())) or 'untitled'\n"
        },
    ),
    Task(
        "three-modules",
        "Fill in the three independent stubs, as their docstrings say.",
        {
            "unique.py": "def unique(items):\n    '''A list without repeats, in first-seen order.'''\n",
            "chunks.py": "def chunks(items, n):\n    '''A list of slices of n; the last may be short.'''\n",
            "clock.py": "def clock(seconds):\n    '''H:MM:SS. Hours may pass 24.'''\n",
        },
        "import unique, chunks, clock\nassert unique.unique([2, 1, 2]) == [2, 1]\n"
        "assert chunks.chunks([1, 2, 3], 2) == [[1, 2], [3]] and clock.clock(90061) == '25:01:01'",
        {
            "unique.py": "def unique(items):\n    return list(dict.fromkeys(items))\n",
            "chunks.py": "def chunks(x, n):\n    return [x[i : i + n] for i in range(0, len(x), n)]\n",
            "clock.py": "def clock(s):\n    return f'{s // 3600}:{s // 60 % 60:02}:{s % 60:02}'\n",
        },
    ),
    Task(
        "two-bugs",
        "dates.leap is wrong for some centuries, and stats.median for lists of even length. Fix both.",
        {
            "dates.py": "def leap(year):\n    return year % 4 == 0\n",
            "stats.py": "def median(values):\n    return sorted(values)[len(values) // 2]\n",
        },
        "import dates, stats\nassert [dates.leap(y) for y in (1900, 2000, 2024)] == [False, True, True]\n"
        "assert stats.median([4, 1, 2, 3]) == 2.5 and stats.median([3, 1, 2]) == 2",
        {"dates.py": "from calendar import isleap as leap\n", "stats.py": "from statistics import median\n"},
    ),
    Task(
        "stale-cache",
        "After store.put, prices.price still gives the old value. Fix it.",
        {
            "store.py": "DATA = {}\ndef put(name, value):\n    DATA[name] = value\n",
            "prices.py": "import functools, store\n@functools.cache\ndef price(name):\n"
            "    return store.DATA[name]\n",
        },
        "import store, prices\nfor n in (1, 2):\n    store.put('a', n)\n    assert prices.price('a') == n",
        {"prices.py": "import store\ndef price(name):\n    return store.DATA[name]\n"},
    ),
    Task(
        "nested-settings",
        "settings.merge must merge nested dicts at any depth, and change neither argument.",
        {"settings.py": "def merge(base, extra):\n    base.update(extra)\n    return base\n"},
        "from settings import merge\nbase = {'a': {'b': {'c': 1}}, 'e': 1}\n"
        "assert merge(base, {'a': {'b': {'d': 2}}, 'e': {}}) == {'a': {'b': {'c': 1, 'd': 2}}, 'e': {}}\n"
        "assert base == {'a': {'b': {'c': 1}}, 'e': 1}",
        {
            "settings.py": "def merge(a, b):\n    if not (isinstance(a, dict) and isinstance(b, dict)):\n"
            "        return b\n    return a | {k: merge(a.get(k), v) for k, v in b.items()}\n"
        },
    ),
]
