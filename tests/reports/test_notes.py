from jaxdgp.reports.study.notes import notes_section
from jaxdgp.results.notes import merge_seeds
from jaxdgp.storage import files


def test_seeds_that_differ_in_numbers_give_one_note_with_ranges():
    runs = [
        ["Of 2,000: 990 rows.", "At 1%.", "At 0.1%."],
        ["Of 2,000: 1,010 rows.", "At 1%.", "At 0.1%.", "Odd."],
    ]
    assert merge_seeds(runs) == [
        "Of 2,000: 990\N{EN DASH}1,010 rows.",
        "At 1%.",
        "At 0.1%.",
        "Odd.",
    ]


def test_a_note_names_those_that_it_concerns(make_study):
    study = make_study([{"method": m, "target": t} for m in ("erm", "irm") for t in "xy"], seeds=1)
    own = (["All.", "On x.", "One."], ["All."], ["All.", "On x.", "Irm."], ["All.", "Irm."])
    for index, notes in enumerate(own):
        path = study.folder / f"runs/run{index}-0/run.json"
        files.write_json(path, files.read_json(path) | {"notes": notes})
    shown = notes_section(study).blocks[0].items
    assert shown == ["All.", "Target x: On x.", "ERM (target x): One.", "IRM: Irm."]
