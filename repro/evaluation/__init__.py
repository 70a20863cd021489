"""From predictions to numbers: metrics, OOD scores, and other tools' files."""
