# Run with: rulewise study examples/study.yml
# It needs no files: these data sets come with scikit-learn.
name: Rule models on scikit-learn's bundled data
datasets: [sklearn:iris, sklearn:wine, sklearn:breast_cancer]
validation: {folds: 5}
algorithms:
  - RuleVote
  - RuleList
  - CPAR
  - name: CBA
    grid: {max_length: [1, 2]}
  - C45
  - name: DecisionTreeClassifier
    label: CART, 32 leaves
    parameters: {max_leaf_nodes: 32}
  - name: LogisticRegression
    label: Logistic regression
measures: [accuracy, macro_f, auc, rules, conditions, fit_seconds]
