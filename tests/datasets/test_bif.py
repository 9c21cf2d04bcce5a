import gzip
import re

import numpy as np
import pytest

from jaxdgp.data.bayes.bif import read_network
from jaxdgp.errors import InputError
from tests.network_support import GARDEN, WET, write_garden

SPELLINGS = {
    "as written": GARDEN,
    "one line": " ".join(GARDEN.split()),
    "Windows": "\ufeff" + GARDEN.replace("\n", "\r\n").rstrip(),
    "aGrUM's default": GARDEN.replace("(no, on) 0.3, 0.5, 0.2;", "default 0.3 0.5 0.2;")
    .replace("table 0.6, 0.4", "default 0.6 0.4")
    .replace("network garden {", 'network "garden" {\n// written by aGrUM'),
    "properties": GARDEN.replace("{ off, on };", '{ "off" "on" };\n property "at = (1; 2)" ;'),
    "one table": re.sub(
        r"\(no, off\).*0\.8;",
        f"table {' '.join(map(str, np.ravel(WET, 'F')))};",
        GARDEN,
        flags=re.S,
    ).replace("Wet | Rain, Sprinkler", "Wet Rain Sprinkler"),
    "states with spaces": GARDEN.replace("{ no, yes }", "{ no, a lot }").replace("(yes", "(a lot"),
    "names that differ by case": GARDEN.replace("Slip", "wet"),
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_each_spelling_gives_the_same_tables_with_parents_first(tmp_path, text):
    network = read_network(write_garden(tmp_path, text))
    wet = network.names.index("Wet")
    assert [network.names[node] for node in network.parents[wet]] == ["Rain", "Sprinkler"]
    assert network.states[wet] == ("dry", "damp", "soaked")
    np.testing.assert_allclose(network.tables[wet], WET)
    np.testing.assert_allclose(network.tables[network.names.index("Rain")], [[0.6, 0.4]])
    assert all(parent < node for node, own in enumerate(network.parents) for parent in own)


def test_rounded_rows_are_scaled_to_one(tmp_path):
    text = GARDEN.replace("0.3, 0.5, 0.2", "0.33, 0.33, 0.33")
    network = read_network(write_garden(tmp_path, text))
    np.testing.assert_allclose(network.tables[network.names.index("Wet")][1], [1 / 3] * 3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "0.3, 0.5, 0.2",
            "0.3, 0.5, 0.3",
            "'Wet' given Rain=no, Sprinkler=on sum to 1.1, not to 1",
        ),
        ("0.3, 0.5, 0.2", "0.7, 0.5, -0.2", "'Wet' given .* include a negative one"),
        ("0.3, 0.5, 0.2", "0.5, 0.5", "'Wet' cannot be read: .* 3 numbers"),
        ("  (damp) 0.3, 0.7;\n", "", "'Slip' given Wet=damp are missing"),
        ("(damp)", "(moist)", "table of the node 'Slip' cannot be read"),
        ("table 0.6, 0.4", "table 0.3, 0.3, 0.2, 0.2", "'Rain' has 4 numbers, not 2"),
        ("( Rain )", "( Rain | Slip )", "the nodes .*Rain.* form a cycle"),
        ("( Rain )", "( Rain | Cloud )", "'Rain' uses the node 'Cloud', which is not declared"),
        ("( Rain )", "( Sprinkler )", "'Sprinkler' has two tables"),
        ("Rain, Sprinkler )", "Rain, Rain )", "'Wet' names a parent twice"),
        ("[ 3 ]", "[ 4 ]", "'Wet' must list 4 different states"),
        ("discrete [ 3 ]", "continuous", "states of 'Wet' cannot be read"),
        (GARDEN[GARDEN.index("0.75") :], "0.7", "table of 'Sprinkler' cannot be read"),
        (GARDEN[GARDEN.index("probability ( Spr") :], "", "'Sprinkler' has no table"),
        (GARDEN, "a,b\n1,2\n", "not in the BIF format"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_is_refused_with_its_node(tmp_path, old, new, message):
    with pytest.raises(InputError, match=f"garden.bif, .*{message}"):
        read_network(write_garden(tmp_path, GARDEN.replace(old, new)))


def test_a_huge_table_is_refused_before_it_is_made(tmp_path):
    names = [f"x{index}" for index in range(60)]
    lines = [f"variable {name} {{ type discrete [2] {{a, b}}; }}" for name in (*names, "Hub")]
    lines += [f"probability ({name}) {{ table 0.5, 0.5; }}" for name in names]
    lines.append(f"probability (Hub | {', '.join(names)}) {{ default 0.5, 0.5; }}")
    with pytest.raises(InputError, match=f"'Hub' has {2**61:,} entries, and 1,048,576 is the most"):
        read_network(write_garden(tmp_path, "\n".join(lines)))


def test_a_cut_archive_or_a_missing_file_is_refused(tmp_path):
    (tmp_path / "cut.bif.gz").write_bytes(gzip.compress(GARDEN.encode())[:-20])
    for name in ("cut.bif.gz", "absent.bif"):
        with pytest.raises(InputError, match=f"Cannot read .*{name}"):
            read_network(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "nodes", "arcs"),
    [("child", 20, 25), ("sachs", 11, 17), ("alarm", 37, 46), ("water", 32, 66)],
)
def test_the_four_networks_have_their_published_sizes(data_dir, name, nodes, arcs):
    network = read_network(data_dir / "bayes_nets" / f"{name}.bif.gz")
    assert (len(network.names), sum(map(len, network.parents))) == (nodes, arcs)


@pytest.mark.parametrize("name", ["child", "water"])
def test_the_tables_are_those_that_pgmpy_reads(data_dir, name):
    reader = pytest.importorskip("pgmpy.readwrite").BIFReader
    path = data_dir / "bayes_nets" / f"{name}.bif.gz"
    theirs = reader(string=gzip.decompress(path.read_bytes()).decode()).variable_cpds
    network = read_network(path)
    for node, table in zip(network.names, network.tables, strict=True):
        np.testing.assert_allclose(table, theirs[node].T, atol=1e-6)
