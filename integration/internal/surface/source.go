package surface

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"strconv"
	"strings"
)

// parseTree calls visit with each Go file below root that is no test, and the folder that it is in.
func parseTree(source fs.FS, root string, visit func(folder string, file *ast.File)) error {
	return fs.WalkDir(source, root, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != root && ignoredByGo(entry.Name()):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		text, err := fs.ReadFile(source, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		visit(path.Dir(name), file)
		return nil
	})
}

func ignoredByGo(folder string) bool {
	return folder == "testdata" || strings.HasPrefix(folder, ".") || strings.HasPrefix(folder, "_")
}

// stringIn returns the value of a string literal, and is empty for any other expression.
func stringIn(expression ast.Expr) string {
	literal, ok := expression.(*ast.BasicLit)
	if !ok || literal == nil || literal.Kind != token.STRING {
		return ""
	}
	text, _ := strconv.Unquote(literal.Value) // The parser has accepted it.
	return text
}
