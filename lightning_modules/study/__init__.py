"""Many runs: sweeps over settings, and reports that compare the results."""
