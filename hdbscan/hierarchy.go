package hdbscan

import (
	"cmp"
	"math"
	"slices"

	"github.com/kiln/kiln/knn"
)

// cluster is rows that hang together while the distance falls from its birth to its death.
type cluster struct {
	parent       int32
	size         int32
	birth, death float32
	stability    float64 // the sum, over its rows, of the range of densities in which they are in it
	isLeaf       bool
}

// hierarchy is the condensed tree. The root is cluster 0, and a parent comes before its children.
type hierarchy struct {
	clusters   []cluster
	homes      []int32 // the last cluster of each row
	departures []float32
}

// density is finite at a distance of 0, so that differences of it are defined.
func density(distance float32) float64 { return 1 / max(float64(distance), 1e-100) }

// link returns the single-linkage tree of n rows, in which node n + e is the merger by edge e: each merger's two nodes, and each node's size.
func link(edges []knn.Edge) (children [][2]int32, sizes []int32) {
	n := len(edges) + 1
	children, sizes = make([][2]int32, n-1), slices.Repeat([]int32{1}, 2*n-1)
	above := make([]int32, 2*n-1) // a node that a node is part of, or 0
	top := func(node int32) int32 {
		for above[node] != 0 {
			above[node] = cmp.Or(above[above[node]], above[node])
			node = above[node]
		}
		return node
	}
	for e, edge := range edges {
		a, b := top(edge.A), top(edge.B)
		children[e], sizes[n+e] = [2]int32{a, b}, sizes[a]+sizes[b]
		above[a], above[b] = int32(n+e), int32(n+e)
	}
	return children, sizes
}

// condense undoes the mergers from the last. Only a split into two large parts makes clusters; a small part falls out of its own.
func condense(edges []knn.Edge, minSize int) *hierarchy {
	const still = -1 // the departure of a node that is all of a cluster
	n := len(edges) + 1
	children, sizes := link(edges)
	homes, departures := make([]int32, 2*n-1), slices.Repeat([]float32{still}, 2*n-1)
	clusters := []cluster{{size: int32(n), birth: float32(math.Inf(1)), isLeaf: true}}
	for e, edge := range slices.Backward(edges) {
		home, pair := homes[n+e], children[e]
		isLarge := func(node int32) bool { return int(sizes[node]) >= minSize && edge.Weight > 0 } // equal rows never part
		splits := isLarge(pair[0]) && isLarge(pair[1])
		for _, node := range pair {
			homes[node], departures[node] = home, departures[n+e]
			if departures[node] != still || isLarge(node) && !splits {
				continue
			}
			c := &clusters[home]
			c.stability += float64(sizes[node]) * (density(edge.Weight) - density(c.birth))
			c.death = edge.Weight
			if !splits {
				departures[node] = edge.Weight
				continue
			}
			c.isLeaf, homes[node] = false, int32(len(clusters))
			clusters = append(clusters, cluster{parent: home, size: sizes[node], birth: edge.Weight, isLeaf: true})
		}
	}
	return &hierarchy{clusters, homes[:n], slices.Clone(departures[:n])}
}

// choose returns clusters of which none is inside another, the largest first.
func (h *hierarchy) choose(o Options) (chosen []int32) {
	wanted := h.mostStable(o.MaxClusterSize)
	if o.Leaves {
		for at, c := range h.clusters {
			wanted[at] = c.isLeaf
		}
	}
	wanted[0] = wanted[0] && o.AllowSingleCluster
	// A cluster that is born below epsilon gives way to its parent.
	for at, c := range slices.Backward(h.clusters) {
		if wanted[at] && float64(c.birth) < o.Epsilon && (c.parent != 0 || o.AllowSingleCluster) {
			wanted[c.parent] = true
		}
	}
	covered := make([]bool, len(h.clusters))
	for at, c := range h.clusters {
		if wanted[at] && !covered[c.parent] {
			chosen = append(chosen, int32(at))
		}
		covered[at] = wanted[at] || covered[c.parent]
	}
	slices.SortStableFunc(chosen, func(a, b int32) int { return cmp.Compare(h.clusters[b].size, h.clusters[a].size) })
	return chosen
}

// mostStable marks each cluster that is at least as stable as the best choice among its parts.
func (h *hierarchy) mostStable(maxSize int) []bool {
	wanted, parts := make([]bool, len(h.clusters)), make([]float64, len(h.clusters))
	for at, c := range slices.Backward(h.clusters) {
		best := parts[at]
		wanted[at] = c.stability >= best && (maxSize == 0 || int(c.size) <= maxSize)
		if wanted[at] {
			best = c.stability
		}
		parts[c.parent] += best
	}
	return wanted
}
