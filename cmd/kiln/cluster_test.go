package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestCluster(t *testing.T) {
	labels := filepath.Join(t.TempDir(), "labels.npy")
	data := saveText(t, "line.csv", "name,x\na,20\nb,21\nc,22\nd,NA\ne,0\nf,1\ng,2\nh,3\ni,90\n")
	report := kilnJSON[object](t, "cluster", data, "--min-cluster-size", "3", "--missing", "drop", "-o", labels)
	wantArray[int32](t, labels, 1, 1, 1, -2, 0, 0, 0, 0, -1)
	if got := fmt.Sprint(report["clusters"], report["noise"], report["cluster_sizes"]); got != "2 1 [4 3]" {
		t.Errorf("got %s", got)
	}
	if status, text, _ := kilnRun(t, "cluster", data, "--missing", "drop", "-o", labels); status != 0 || !strings.Contains(text, "0 clusters and 8 rows of noise") {
		t.Errorf("got the status %d and %q", status, text)
	}
	wantRefusal(t, "too few rows", "cluster", data, "--min-cluster-size", "9", "--missing", "drop", "-o", labels)
	wantRefusal(t, "2 or more", "cluster", data, "--min-cluster-size", "0", "-o", labels)
}

func TestUMAPClustersItsMap(t *testing.T) {
	out := filepath.Join(t.TempDir(), "map.csv")
	report := kilnJSON[object](t, "umap", "fit", smallTable(t), "--label", "kind", "--missing", "drop", "--neighbors", "6", "--cluster", "-o", out)
	rows, clusters := loadCSV(t, out), map[string]bool{}
	for _, row := range rows[1:] {
		clusters[row[2]+" "+row[4]] = true
	}
	if got := fmt.Sprint(report["clusters"], report["noise"], rows[0][4:], rows[3][4:], len(clusters)); got != "3 0 [cluster] [] 4" {
		t.Errorf("got %s, and the kinds and clusters %v", got, clusters)
	}
	wantRefusal(t, "needs --cluster", "umap", "fit", smallTable(t), "--min-cluster-size", "4", "-o", out)
}
