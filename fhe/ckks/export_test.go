package ckks

// NarrowBootstrap gives a small ring the bootstrap parameters of the preset.
var NarrowBootstrap = narrowBootstrap
