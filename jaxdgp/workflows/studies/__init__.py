"""Many runs: methods by seeds by variants, and what they say together."""
