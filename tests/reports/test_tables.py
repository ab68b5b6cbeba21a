import pandas as pd

from longnote.reports.tables import mean_and_spread, to_csv, to_latex


def test_text_stays_text_in_a_spreadsheet_and_numbers_stay_numbers():
    assert to_csv(pd.DataFrame({"model": ["=cmd()"], "difference": [-0.5]})).split() == [
        "model,difference",
        "'=cmd(),-0.5",
    ]


def test_a_header_is_no_formula_and_a_number_that_was_read_as_text_stays_a_number():
    table = pd.DataFrame({"=cmd()": ["-1.5", "-1+2"]})
    assert to_csv(table).split() == ["'=cmd()", "-1.5", "'-1+2"]


def test_text_stays_text_in_latex():
    latex = to_latex(pd.DataFrame({"95%": [r"mean_max \input{x} 1 ± 2"]}))
    assert r"95\% \\" in latex
    assert r"mean\_max \textbackslash{}input\{x\} 1 $\pm$ 2" in latex


def test_one_seed_shows_no_spread():
    assert mean_and_spread(pd.DataFrame({"auc": [0.5, 0.9], "auc_std": [None, 0.01]}), "auc") == [
        "0.500",
        "0.900 ± 0.010",
    ]
