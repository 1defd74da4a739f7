package elastic

import (
	"cmp"
	"maps"
	"slices"
)

// note records one node of a factory.
func (c *composite) note(factory int, node Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.clock++; node.State == Exited {
		delete(c.known, node.ID)
	} else {
		c.known[node.ID] = sighting{node, factory, c.clock}
	}
}

// replace records a factory's list, and keeps the nodes that are newer than it.
func (c *composite) replace(factory int, nodes []Node, began tick) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.known, func(_ NodeID, s sighting) bool { return s.factory == factory && s.heard < began })
	for _, node := range nodes {
		c.known[node.ID] = sighting{node, factory, max(began, c.known[node.ID].heard)}
	}
}

func (c *composite) lastSeen(factory int) (nodes []Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.known {
		if s.node.State = Unknown; s.factory == factory {
			nodes = append(nodes, s.node)
		}
	}
	slices.SortFunc(nodes, func(a, b Node) int { return cmp.Compare(a.ID, b.ID) })
	return nodes
}

func (c *composite) ownerOf(id NodeID) Factory {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s, ok := c.known[id]; ok {
		return c.factories[s.factory]
	}
	return nil
}
