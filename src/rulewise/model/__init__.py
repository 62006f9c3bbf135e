"""The few ways in which rules decide. Probabilities, reasons, wording and saving are written once for each."""
