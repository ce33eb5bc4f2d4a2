package memo

import "testing"

func TestACacheRemembersWithinItsLimit(t *testing.T) {
	c, built := Cache[int, int]{Limit: 10}, 0
	for key := range 100 {
		for range 2 {
			if got := c.Get(key, 3, func() int { built++; return -key }); got != -key {
				t.Fatalf("got %d for %d", got, key)
			}
		}
	}
	if built != 100 || len(c.entries) != 3 || c.used != 9 {
		t.Errorf("built %d values, and holds %d of size %d, want 100, 3 and 9", built, len(c.entries), c.used)
	}
}
