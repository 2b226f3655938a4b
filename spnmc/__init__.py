"""Probability models of tables, by MCMC over non-parametric Bayesian sum-product networks."""
