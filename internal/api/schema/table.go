package schema

import "strings"

// rows maps the names in a table to their JSON, which shares memory with the table.
func rows(table string) map[string]string {
	byName := make(map[string]string, strings.Count(table, "\n"))
	for line := range strings.Lines(table) {
		name, text, _ := strings.Cut(line, "\t")
		byName[name] = strings.TrimSuffix(text, "\n")
	}
	return byName
}

// reachable returns the rows that roots lead to, themselves included. In a row, the name of another stands
// between marker and the next quotation mark.
func reachable(all map[string]string, marker string, roots []string) map[string]string {
	found := map[string]string{}
	var visit func(name string)
	visit = func(name string) {
		text, known := all[name]
		if _, seen := found[name]; seen || !known {
			return
		}
		found[name] = text
		for _, rest := range strings.Split(text, marker)[1:] {
			next, _, _ := strings.Cut(rest, `"`)
			visit(next)
		}
	}
	for _, name := range roots {
		visit(name)
	}
	return found
}
