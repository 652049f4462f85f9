"""Records a script's loss calls in a job file, and checks just those."""
