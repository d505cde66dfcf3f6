"""Cases of loops over a batch: members with their own trip counts, branches, histories and small algebra."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from case import Array, Case, Random
from jax import lax

# Of one member: a vector, a history of vectors and a scalar. All are integers, so results are exact.
Member = tuple[Array, Array, Array]
# The second argument is a matrix that all members share.
Step = Callable[[Member, Array], Member]
AXIS = "members"


def alone(r: Random) -> Step:
    vector, history, scalar = r.between(0, 9), r.between(0, 4), r.between(0, 3)

    def step(member: Member, table: Array) -> Member:
        x, past, n = member
        row = n % len(past)
        y = [
            lambda: x * 3 + n,
            lambda: jnp.roll(x, 1) - x[::-1],
            lambda: table @ x,
            lambda: x @ table + past[row],
            lambda: x - x.max() + x.argmax().astype("int32"),
            lambda: jnp.cumsum(x, dtype="int32") + table[n % len(x)],
            lambda: x.at[x[:2] % len(x)].add(n),
            lambda: jnp.concatenate([x[1:], n[None]]),
            lambda: jnp.outer(x, x + 1).sum(0, dtype="int32") + past[row - 1, n % len(x)],
            lambda: x[x % len(x)] ^ lax.axis_index(AXIS),
        ][vector]()
        past = [
            lambda: past,
            lambda: past.at[row].set(y),
            lambda: past.at[n % (len(past) + 2)].add(x),
            lambda: past.at[row, n % len(x)].set(n).at[0].set(x),
            lambda: lax.dynamic_update_index_in_dim(past, jnp.where(n % 3 == 0, y, past[row]), row, 0),
        ][history]()
        return y, past, [n, n + 1, n + x[0], n ^ y.sum(dtype="int32")][scalar]

    return step


def together(r: Random) -> Step:
    kind = r.between(0, 5)

    def step(member: Member, _: Array) -> Member:
        x, past, n = member
        return [
            lambda: (x, past, n + lax.psum(n, AXIS)),
            lambda: (x - lax.pmax(x, AXIS), past, n),
            lambda: (x + lax.psum(past, AXIS)[1], past, n),
            lambda: (x, past, jnp.roll(lax.all_gather(n, AXIS), 1)[lax.axis_index(AXIS)]),
            lambda: (x + lax.all_gather(n % 1000, AXIS).argmax().astype("int32"), past, n),
            lambda: (x + jnp.zeros_like(x).at[lax.all_gather(n, AXIS) % len(x)].add(1), past, n),
        ][kind]()

    return step


def on_host(member: Member, _: Array) -> Member:
    x, past, n = member
    return jax.pure_callback(lambda x: x[..., ::-1] // 3, x, x, vmap_method="expand_dims"), past, n


def construct(r: Random, depth: int, kinds: str, crosses: bool, calls: bool) -> Step:
    """`kinds` has the letters that the outermost construct is drawn from."""
    if depth == 0:
        return on_host if calls and r.flip(0.3) else together(r) if crosses and r.flip(0.4) else alone(r)
    kind, count, before = r.pick(kinds), r.between(1, 5), construct(r, 0, "", crosses, calls)
    # JAX cannot combine members under a predicate of their own.
    inner = [construct(r, r.between(0, depth - 1), "fswmuca", crosses and kind in "fsmua", calls) for _ in range(2)]
    leaks = r.flip(0.3)

    def own_trips(member: Member, table: Array) -> Member:
        def goes_on(state: tuple[Array, Member]) -> Array:
            return state[0] < (state[1][0].sum(dtype="int32") & 3) + count

        return lax.while_loop(goes_on, lambda s: (s[0] + 1, inner[0](s[1], table)), (member[2] & 7, member))[1]

    def any_of(flag: Array) -> Array:
        return lax.pmax(flag.astype("int32"), AXIS) > 0

    def masked_by_hand(member: Member, table: Array) -> Member:
        """As Equinox writes it. If it leaks, a member changes on the trips that only others want."""

        def trip(state: tuple[Array, Array, Member]) -> tuple[Array, Array, Member]:
            left, goes_on, old = state
            x, past, n = jax.tree.map(lambda a, b: jnp.where(goes_on, a, b), inner[0](old, table), old)
            return jnp.where(goes_on, left - 1, left), goes_on & (left - 1 > 0), (x, past, n + leaks)

        left = (member[2] & 7) - 2
        return lax.while_loop(lambda s: lax.all_gather(s[0] > 0, AXIS).any(), trip, (left, left > 0, member))[2]

    def scanned(member: Member, table: Array) -> Member:
        def trip(m: Member, row: Array) -> tuple[Member, Array]:
            return inner[0]((m[0] + row, m[1], m[2]), table), m[0]

        (x, _, n), rows = lax.scan(trip, member, member[1], reverse=leaks)
        return x, rows, n

    constructs = {
        "f": lambda m, t: lax.fori_loop(0, count + 1, lambda i, m: inner[0]((m[0], m[1], m[2] + jnp.int32(i)), t), m),
        "s": scanned,
        "w": own_trips,
        "m": masked_by_hand,
        "u": lambda m, t: lax.fori_loop(0, (t[0, 0] & 3) + count, lambda _, m: inner[0](m, t), m),
        "c": lambda m, t: lax.cond(m[2] % 2 == 0, inner[0], inner[1], m, t),
        "a": lambda m, t: lax.cond(any_of(m[2] % 64 == 0), inner[0], inner[1], m, t),
    }
    return lambda member, table: constructs[kind](before(member, table), table)


def make_case(r: Random, crosses: bool, calls: bool = False) -> Case:
    """A case that calls the host cannot be written to a folder."""
    members, size, length = r.pick([2, 7, 32, 100, 257, 600]), r.pick([2, 3, 8, 33, 70]), r.pick([2, 5, 40])
    step, axis = construct(r, r.between(1, 3), "fswwmmu", crosses, calls), r.pick([0, 0, -1])
    shapes = [[members, *dims] if axis == 0 else [*dims, members] for dims in ([size], [length, size], [])]

    def function(x: Array, past: Array, n: Array, table: Array) -> Member:
        return jax.vmap(step, (axis, None), axis_name=AXIS)((x, past, n), table)

    return Case(function, [r.array(dims, "int32") for dims in [*shapes, [size, size]]], 0, r.pick([(), (0, 1, 2)]))


def separate_members(r: Random) -> Case:
    return make_case(r, crosses=False)


def crossing_members(r: Random) -> Case:
    return make_case(r, crosses=True)


def member_algebra(r: Random) -> Case:
    """Each member makes its own number of trips of a contraction, with a product and a triangular solve in each."""
    members, size = r.pick([1, 5, 64, 300]), r.pick([2, 3, 6, 12])
    dtype = r.pick(["float32", "float32", "float64", "complex64"])

    def member(a: Array, x: Array, trips: Array) -> Array:
        def trip(_: Array, x: Array) -> Array:
            factor = jnp.linalg.cholesky(a @ a.conj().T / size + jnp.outer(x, x.conj()) + jnp.eye(size, dtype=dtype))
            return lax.linalg.triangular_solve(factor, x + 1, left_side=True, lower=True) / 2

        return lax.fori_loop(0, trips & 7, trip, x)

    arguments = [r.array([members, size, size], dtype), r.array([members, size], dtype), r.array([members], "int32")]
    return Case(jax.vmap(member), arguments, platform="tpu")


def gradient_descent(r: Random) -> Case:
    """Rows of data that stay where they are, and parameters that all rows share."""
    rows, features, groups = r.pick([300, 2003, 6000]), r.pick([3, 16, 50, 130]), r.pick([4, 90])
    dtype, steps = r.pick(["float32", "float32", "float64"]), r.between(3, 9)

    def function(x: Array, y: Array, group: Array) -> tuple[Array, Array]:
        def loss(model: tuple[Array, Array]) -> Array:
            return jnp.mean(jnp.logaddexp(0, (x @ model[0] + model[1][group % groups]) * y))

        def step(model: tuple[Array, Array], _: None) -> tuple[Array, Array]:
            value, slopes = jax.value_and_grad(loss)(model)
            return jax.tree.map(lambda a, b: a - b / 2, model, slopes), value

        return lax.scan(step, (jnp.zeros(features, dtype), jnp.zeros(groups, dtype)), length=steps)

    return Case(function, [r.array([rows, features], dtype), r.array([rows], dtype), r.array([rows], "int32")])


FAMILIES = [separate_members, crossing_members, member_algebra, gradient_descent]
