# G3P-ACBD's published claim, that it is more accurate and smaller than the classic classifiers:
#     rulewise study benchmarks/claims.yml --data FOLDER
# FOLDER is as for suite.yml.
name: G3P-ACBD against CBA, CMAR and CPAR
datasets: "*.csv.gz"
validation: {folds: 5, split: row_number}
seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
measures: [accuracy, balanced_accuracy, rules, conditions]
control: G3PACBD
algorithms: [G3PACBD, CBA, CMAR, CPAR]
