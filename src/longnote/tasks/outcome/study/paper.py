"""What Huang et al. published for MIMIC-III. Nothing here was measured by longnote."""

import pandas as pd

# In the columns of the cohort's statistics.csv. The 902 is as printed; that row's total implies 605.
TABLE_1 = pd.DataFrame(
    [
        ("All", 7287, 64.3, 16.7, 4072, 5159, 590, 215, 150, 1173, 1774, 1645, 9.78, 4.70),
        ("Prolonged ventilation", 3412, 63.8, 16.6, 1936, 2431, 259, 89, 65, 568, 1745, 1610, 9.54, 4.51),
        ("No prolonged ventilation", 3875, 64.8, 16.9, 2136, 2728, 331, 126, 85, 902, 1799, 1674, 10.0, 4.86),
        ("Died within 90 days", 2680, 69.3, 15.4, 1474, 1844, 202, 51, 54, 529, 1811, 1730, 9.72, 4.70),
        ("Survived 90 days", 4607, 61.4, 16.8, 2598, 3315, 388, 164, 96, 644, 1753, 1593, 9.82, 4.70),
    ],
    columns=[
        *(
            "group",
            "admissions",
            "age",
            "age_std",
            "male",
            "white",
            "black",
            "hispanic_latino",
            "asian",
            "other",
        ),
        *("words", "words_std", "notes", "notes_std"),
    ],
)

# The mean and standard deviation over three splits: prolonged ventilation, then mortality.
_AUROC = {
    "lstm": ((0.613, 0.006), (0.590, 0.034)),
    "lstm_attention": ((0.604, 0.009), (0.743, 0.007)),
    "han": ((0.606, 0.007), (0.715, 0.013)),
    "rcnn": ((0.620, 0.003), (0.744, 0.010)),
    "bert": ((0.616, 0.022), (0.734, 0.047)),
    "xlnet": ((0.611, 0.007), (0.664, 0.017)),
    "clinical_bert": ((0.648, 0.011), (0.774, 0.006)),
    "clinical_xlnet": ((0.663, 0.011), (0.779, 0.006)),
    "clinical_xlnet_mean": ((0.656, 0.003), (0.773, 0.003)),
}
TABLE_2 = pd.DataFrame(
    [
        (outcome, method, *figures)
        for method, both in _AUROC.items()
        for outcome, figures in zip(("prolonged_ventilation", "mortality_90d"), both, strict=True)
    ],
    columns=["outcome", "method", "auroc", "auroc_std"],
)
