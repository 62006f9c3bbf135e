# A study in LAC's form. Its paths are relative to the working directory, so run it from the project's root:
#     rulewise study examples/lac.yml
.weather: &weather
  train: examples/weather.arff
  test: examples/weather.arff

.reports: &reports
  report_type: [KlassReport, ClassifierReport, MetricsReport]

executions:
  - name_algorithm: CBA
    <<: *weather
    <<: *reports
    report: lac-results/reports/CBA
  - name_algorithm: CBA2
    <<: *weather
    <<: *reports
    report: lac-results/reports/CBA2
  - name_algorithm: CMAR
    <<: *weather
    <<: *reports
    report: lac-results/reports/CMAR
    configuration: {min_sup: 0.01, min_conf: 0.5, delta: 4}
  - name_algorithm: CPAR
    <<: *weather
    <<: *reports
    report: lac-results/reports/CPAR
  - name_algorithm: MAC
    <<: *weather
    <<: *reports
    report: lac-results/reports/MAC
  - name_algorithm: ACCF
    <<: *weather
    <<: *reports
    report: lac-results/reports/ACCF
  - name_algorithm: L3
    <<: *weather
    <<: *reports
    report: lac-results/reports/L3
  - name_algorithm: ACN
    <<: *weather
    <<: *reports
    report: lac-results/reports/ACN
  - name_algorithm: ACAC
    <<: *weather
    <<: *reports
    report: lac-results/reports/ACAC
  - name_algorithm: ADT
    <<: *weather
    <<: *reports
    report: lac-results/reports/ADT
