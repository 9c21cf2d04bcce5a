"""What the reports of runs, studies and audits share. A run is a study of one model."""
