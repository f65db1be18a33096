"""A one-to-one join of orders and payments, each of which may be delivered more than once."""

from datetime import timedelta

INSTANT = timedelta(microseconds=1)


class Settle:
    def eval(self, ctx, ord, pay, patience):
        side, row = ("ord", ord) if ord else ("pay", pay)
        if side in ctx.state or "settled" in ctx.timers:
            return  # A duplicate.
        if not ctx.state:
            if ctx.watermark and ctx.time < ctx.watermark:
                return  # A duplicate of something that is long settled, or else too late.
            ctx.state[side] = row.amount, ctx.time
            ctx.set_timer("overdue", ctx.time + patience)
            return
        ((amount, time),) = ctx.state.values()
        yield ("paid", row.amount, amount) if ord else ("paid", amount, row.amount)
        ctx.clear()
        # A bare timer turns duplicates away, until the watermark does.
        ctx.set_timer("settled", max(time, ctx.time) + INSTANT)

    def on_timer(self, ctx, name):
        if "ord" in ctx.state:
            yield "unpaid", ctx.state["ord"][0], None
        if "pay" in ctx.state:
            yield "no order", None, ctx.state["pay"][0]
        ctx.clear()
