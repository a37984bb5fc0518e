package usage

// eventWrappers are the members in which an event carries a whole response: "message" in
// Anthropic's message_start, and "response" in OpenAI's response.completed. The list is closed,
// because another member may hold what a model or a tool has written.
var eventWrappers = []string{"message", "response"}

const noTerm = -1

// A pathNode is a JSON value that lies on at least one path.
type pathNode struct {
	name     string
	parent   *pathNode
	children []*pathNode
	term     int // the index of the path that ends here, or noTerm
}

// newPathTree returns the node of the top object. Each path starts there, and in each wrapper.
func newPathTree(paths [][]string, wrappers []string) *pathNode {
	root := &pathNode{term: noTerm}
	for _, wrapper := range wrappers {
		root.ensureChild(wrapper).addPaths(paths)
	}
	// These come last, so that a path that names a wrapper itself keeps its own term.
	root.addPaths(paths)
	return root
}

func (n *pathNode) addPaths(paths [][]string) {
	for term, path := range paths {
		end := n
		for _, name := range path {
			end = end.ensureChild(name)
		}
		end.term = term
	}
}

func (n *pathNode) ensureChild(name string) *pathNode {
	child := n.child([]byte(name))
	if child == nil {
		child = &pathNode{name: name, parent: n, term: noTerm}
		n.children = append(n.children, child)
	}
	return child
}

// child returns nil if no path goes on with that name.
func (n *pathNode) child(name []byte) *pathNode {
	for _, child := range n.children {
		if child.name == string(name) {
			return child
		}
	}
	return nil
}
