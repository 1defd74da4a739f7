package surface

import (
	"go/ast"
	"io/fs"
	"strings"
)

// ReadRoutes finds the paths that the source below a folder registers with an http.ServeMux for GET.
func ReadRoutes(source fs.FS, folder string) ([]string, error) {
	var paths []string
	err := parseTree(source, folder, func(_ string, file *ast.File) {
		for node := range ast.Preorder(file) {
			pattern := strings.TrimPrefix(registeredPattern(node), "GET ")
			if strings.HasPrefix(pattern, "/") {
				paths = append(paths, strings.TrimSuffix(pattern, "{$}"))
			}
		}
	})
	return paths, err
}

// registeredPattern is empty unless the node is a call of Handle or HandleFunc.
func registeredPattern(node ast.Node) string {
	call, ok := node.(*ast.CallExpr)
	if !ok || len(call.Args) != 2 {
		return ""
	}
	method, ok := call.Fun.(*ast.SelectorExpr)
	if !ok || (method.Sel.Name != "Handle" && method.Sel.Name != "HandleFunc") {
		return ""
	}
	return stringIn(call.Args[0])
}
