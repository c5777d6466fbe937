"""Running subscriptions' callbacks, in the order that their causal groups need."""
