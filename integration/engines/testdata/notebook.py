"""Runs cells as a notebook does. Each line of stdin is one, as JSON; its last value or its exception goes to descriptor 3."""

import ast
import json
import os
import sys
import traceback


def run(cell: str) -> object:
    scope = vars(sys.modules["__main__"])
    tree = ast.parse(cell)
    last = tree.body.pop() if isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, "<cell>", "exec"), scope)  # noqa: S102
    return eval(compile(ast.Expression(last.value), "<cell>", "eval"), scope) if isinstance(last, ast.Expr) else None


def serve() -> None:
    os.set_inheritable(3, False)
    with open(3, "w") as answers:
        for line in sys.stdin:
            try:
                answer = {"value": str(run(json.loads(line)))}
            except Exception:  # noqa: BLE001
                answer = {"error": traceback.format_exc()}
            print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    serve()
