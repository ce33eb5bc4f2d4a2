package ckks

// NarrowBootstrap gives a small ring the bootstrap parameters of the preset.
var NarrowBootstrap = narrowBootstrap

// SignStages is the polynomials that Sign composes.
var SignStages = signStages
