package graph

// causes returns the broken nodes with nothing broken below them. Of those in a cycle, none is below another.
func (g *Graph) causes() (causes []*Node) {
	numbers, below := map[string]int{}, make([][]int, len(g.Nodes))
	for i, n := range g.Nodes {
		numbers[n.ID] = i
	}
	for _, e := range g.Edges {
		below[numbers[e.From]] = append(below[numbers[e.From]], numbers[e.To])
	}
	reaches := map[int][]bool{} // from each broken node
	for i, n := range g.Nodes {
		if n.Broken {
			reaches[i] = reach(below, i)
		}
	}
	for i, n := range g.Nodes {
		isCause := n.Broken
		for other := range reaches {
			isCause = isCause && (!reaches[i][other] || reaches[other][i])
		}
		if isCause {
			causes = append(causes, n)
		}
	}
	return causes
}

// reach marks a node and all below it.
func reach(below [][]int, from int) []bool {
	reached := make([]bool, len(below))
	reached[from] = true
	for queue := []int{from}; len(queue) > 0; queue = queue[1:] {
		for _, next := range below[queue[0]] {
			if !reached[next] {
				reached[next], queue = true, append(queue, next)
			}
		}
	}
	return reached
}
