// Package sparse is 3-D convolution and pooling on the occupied sites of a voxel grid.
//
// A [Tensor] has N distinct int32 sites (batch, x, y, z) and a row of features
// for each. Make one with [Voxelize], [New], [NewReduced] or [FromDense].
// Sites, row order and kernel maps are the same on every back end. Maps are
// cached with the sites, so layers that share sites and a [Window] share the
// work of finding neighbours.
//
// Like a dense tensor, a Tensor carries the first error of the chain that made it.
package sparse
