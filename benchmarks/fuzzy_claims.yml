# Is AC-FFP more accurate than CMAR, and level with FARC-HD, on the suite's sets whose columns are all numeric?
#     rulewise study benchmarks/fuzzy_claims.yml --data FOLDER
name: AC-FFP against CMAR and FARC-HD
datasets:
  - contraceptive.csv.gz
  - diabetes.csv.gz
  - glass.csv.gz
  - iris.csv.gz
  - letter.csv.gz
  - magic.csv.gz
  - marketing.csv.gz
  - segment.csv.gz
  - sonar.csv.gz
  - spambase.csv.gz
  - vehicle.csv.gz
  - wine.csv.gz
validation: {folds: 5, split: row_number}
measures: [accuracy, balanced_accuracy, rules, conditions]
control: ACFFP
algorithms: [ACFFP, CMAR, FARCHD]
