# What QCBA and RCAR make of mined rules, beside CBA, on the suite's five fixed folds:
#     rulewise study benchmarks/refining.yml --data FOLDER
name: QCBA and RCAR beside CBA
datasets: "*.csv.gz"
validation: {folds: 5, split: row_number}
measures: [accuracy, auc, rules, conditions, fit_seconds]
control: CBA
algorithms: [CBA, QCBA, RCAR]
