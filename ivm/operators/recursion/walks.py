"""Tells a walk along stored links from a recursion that counts.

A walk decides where to go by stored values alone, whatever depth or path it builds on the way. With more
rounds than there are stored rows it is going round a cycle, so it can be stopped long before a counter could.
"""

from ivm.expr.nodes import Column, Expr, columns_in
from ivm.plan.nodes import Filter, Join, Project, Recursive, RecursiveInput, Scan, Shared, Union
from ivm.plan.tree import expressions, nodes


def is_walk(plan: Recursive) -> bool:
    sources: dict[Column, set[int]] = {}  # The previous round's columns that each column is computed from.
    copies: dict[Column, int] = {}  # The one that it is, if it is only passed on.
    steering: set[int] = set()

    def read_by(*exprs: Expr) -> set[int]:
        return {place for column in columns_in(*exprs) for place in sources.get(column, ())}

    for node in reversed(list(nodes(plan.step))):
        match node:
            case RecursiveInput():
                copies.update({column: place for place, column in enumerate(node.columns)})
                sources.update({column: {place} for place, column in enumerate(node.columns)})
            case Project():
                for column, expr in zip(node.columns, node.exprs, strict=True):
                    sources[column] = read_by(expr)
                    if isinstance(expr, Column) and expr in copies:
                        copies[column] = copies[expr]
            case Filter() | Join(keys=(_, *_)):
                steering |= read_by(*expressions(node))
            case Scan():
                pass
            case Union() | Shared() if not any(isinstance(each, RecursiveInput) for each in nodes(node)):
                pass
            case _:  # It may make more values than are stored.
                return False
    outputs = plan.step.columns
    return all(not sources.get(outputs[place]) or copies.get(outputs[place]) == place for place in steering)
