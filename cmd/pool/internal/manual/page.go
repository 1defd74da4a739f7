package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

// page is a command's help as roff. Cobra's own generator would read the help as Markdown,
// and leave out the names of the flags' operands.
func page(cmd *cobra.Command) string {
	var b strings.Builder
	operands := strings.TrimPrefix(cmd.Use, cmd.Name())
	if !cmd.HasParent() {
		operands = " COMMAND"
	}
	fmt.Fprintf(&b, ".TH %s 1 \"\" pool \"pool manual\"\n.nh\n.ad l\n", strings.ToUpper(pageName(cmd)))
	fmt.Fprintf(&b, ".SH NAME\n%s \\- %s\n", pageName(cmd), escape(cmd.Short))
	fmt.Fprintf(&b, ".SH SYNOPSIS\n\\fB%s\\fR%s\n", cmd.CommandPath(), escape(operands))
	fmt.Fprintf(&b, ".SH DESCRIPTION\n%s\n", strings.ReplaceAll(escape(cmp.Or(cmd.Long, cmd.Short+".")), "\n\n", "\n.PP\n"))
	if cmd.HasSubCommands() {
		fmt.Fprintln(&b, ".SH COMMANDS")
	}
	for _, group := range cmd.Groups() {
		fmt.Fprintln(&b, ".SS", group.Title)
		for _, sub := range cmd.Commands() {
			if sub.GroupID == group.ID {
				fmt.Fprintf(&b, ".TP\n.BR %s (1)\n%s\n", escape(pageName(sub)), escape(sub.Short))
			}
		}
	}
	listFlags(&b, "OPTIONS", cmd.LocalFlags())
	listFlags(&b, "GLOBAL OPTIONS", cmd.InheritedFlags())
	fmt.Fprintf(&b, ".SH EXAMPLES\n.EX\n%s\n.EE\n", escape(cmd.Example))
	if cmd.HasParent() {
		fmt.Fprintln(&b, ".SH SEE ALSO\n.BR pool (1)")
	}
	return b.String()
}

func listFlags(w io.Writer, title string, flags *pflag.FlagSet) {
	if flags.HasFlags() {
		fmt.Fprintln(w, ".SH", title)
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		operand, usage := pflag.UnquoteUsage(flag)
		names := "--" + flag.Name
		if flag.Shorthand != "" {
			names = "-" + flag.Shorthand + ", " + names
		}
		fmt.Fprintf(w, ".TP\n\\fB%s\\fR \\fI%s\\fR\n%s\n", escape(names), escape(operand), escape(usage))
	})
}

// escape keeps text from being read as requests, and keeps examples fit to paste into a shell.
func escape(text string) string {
	text = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`, "\n.", "\n\\&.").Replace(text)
	if strings.HasPrefix(text, ".") {
		return `\&` + text
	}
	return text
}
