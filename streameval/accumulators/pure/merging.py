"""Two sorted lists of bins made one, and one that has too many made shorter."""

from collections import deque
from itertools import accumulate, pairwise

from streameval.accumulators import bins as rules
from streameval.accumulators.keys import border_between, key_beside
from streameval.accumulators.pure.bins import Bin, Room, dither, plus, room_under

Part = tuple[list[Bin], Room]

_SHUFFLED = 256  # levels for the cuts that have doubts


def merge(first: Part, second: Part, max_bins: int) -> Part:
    """The larger keeps its bins wherever they have room for the other's, as each cut adds doubt."""
    (hosts, room), (bins, other) = sorted((first, second), key=_size, reverse=True)
    room.totals = _totals(hosts)
    if not bins:
        return hosts, room
    room.share = max(room.share, other.share)
    room.totals = [own + theirs for own, theirs in zip(room.totals, _totals(bins), strict=True)]
    borders = [border_between(lower.high, upper.low) for lower, upper in pairwise(hosts)]
    merged, waiting = [], deque(bins)
    for host, border in zip(hosts, [*borders, 1 << 64], strict=True):
        guests = []
        while waiting and waiting[0].low < border:
            is_whole = waiting[0].high < border
            guests.append(waiting.popleft() if is_whole else waiting[0].cut_off(border - 1))
        whole = _joined(host, guests) if guests else host
        fits = not guests or whole.low == whole.high or room.may_spread(whole)
        merged += [whole] if fits else _overlaid(host, deque(guests))
    room.summit = _summit(merged, max_bins)
    return merged, room


def _size(part: Part) -> tuple[bool, int]:
    return part[1].share > 0, sum(sum(entry.count) for entry in part[0])


def _totals(bins: list[Bin]) -> list[float]:
    return [_running(bins, side)[-1] for side in (0, 1)]


def _running(bins: list[Bin], side: int) -> list[float]:
    return list(accumulate((entry.weight[side] for entry in bins), initial=0.0))


def _summit(bins: list[Bin], max_bins: int) -> int:
    highs = [bins[0].high, *(entry.high for entry in bins if entry.weight[0] > 0)]
    return highs[max(len(highs) - 1 - max_bins // rules.SUMMIT, 0)]


def _joined(host: Bin, guests: list[Bin]) -> Bin:
    whole = host.copy()
    whole.low, whole.high = min(host.low, guests[0].low), max(host.high, guests[-1].high)
    for guest in guests:
        whole.add_amounts(guest)
    for side in (0, 1):
        whole.below = plus(whole.below, side, guests[0].below[side])
        whole.above = plus(whole.above, side, guests[-1].above[side])
    return whole


def _overlaid(host: Bin, guests: deque[Bin]) -> list[Bin]:
    """Each is cut at the other's edges."""
    pieces = []
    while guests and (guest := guests[0]).low <= host.high:
        if guest.high < host.low:
            pieces.append(guests.popleft())
        elif guest.low != host.low:
            lower = host if host.low < guest.low else guest
            pieces.append(lower.cut_off(key_beside(max(host.low, guest.low), -1)))
        else:
            last = min(host.high, guest.high)
            part = guests.popleft() if last == guest.high else guest.cut_off(last)
            if last == host.high:
                return [*pieces, _joined(host, [part]), *guests]
            pieces.append(_joined(host.cut_off(last), [part]))
    return [*pieces, host, *guests]


def compact(bins: list[Bin], room: Room, max_bins: int) -> list[Bin]:
    """Join neighbours that have room to spare, and set the limits that this took."""
    before = [_running(bins, side) for side in (0, 1)]
    room.totals = [sums[-1] for sums in before]
    room.summit, room.recent = _summit(bins, max_bins), (0, 0)
    room.share, fill = _starting_share(bins, room, max_bins), rules.LEAST_FILL
    heeds_doubts = True

    def fits(start: int, end: int) -> bool:
        for side, sums in enumerate(before):
            doubt = bins[start].below[side] + bins[end - 1].above[side]
            spare = room_under(room.limit_at(side, bins[end - 1].high), heeds_doubts * doubt)
            if sums[end] - sums[start] > fill * max(spare, 0.0):
                return False
        return True

    # Cut i is the start of bin i. These give the nearest that stay, on either side.
    previous, following = list(range(-1, len(bins))), list(range(1, len(bins) + 1))
    cuts = sorted(range(1, len(bins)), key=lambda cut: _level(bins[cut - 1], bins[cut]))
    surplus = len(bins) - max(int(max_bins * rules.KEPT), 2)
    while True:
        kept = []
        for cut in cuts:
            if surplus and fits(previous[cut], following[cut]):
                following[previous[cut]], previous[following[cut]] = following[cut], previous[cut]
                surplus -= 1
            else:
                kept.append(cut)
        if not surplus:
            break
        cuts = kept
        if fill < rules.MOST_FILL:
            fill = min(fill * rules.LOOSENING, rules.MOST_FILL)
        elif heeds_doubts and room.share * max_bins > rules.MOST_SHARE:
            heeds_doubts, fill = False, rules.LEAST_FILL / 2
        else:
            room.share *= rules.LOOSENING
    bins = [_pooled(bins[start:end]) for start, end in pairwise([0, *sorted(kept), len(bins)])]
    _close_gaps(bins, room)
    room.summit = _summit(bins, max_bins)
    return bins


def _starting_share(bins: list[Bin], room: Room, max_bins: int) -> float:
    """The share falls back to the least, but not so far that doubts would pass for hopeless."""
    shares = [rules.LEAST_SHARE / max_bins]
    for side, total in enumerate(room.totals):
        if total > 0:
            shares.append(min(max(entry.doubt(side) for entry in bins) / total, room.share))
    return max(shares)


def _level(lower: Bin, upper: Bin) -> int:
    """Cuts in doubt go first, in no order. The roundest go last, as other sketches share them."""
    if any((*lower.above, *upper.below)):
        return int(_SHUFFLED * dither(upper.low))
    return _SHUFFLED + (lower.high ^ upper.low).bit_length()


def _pooled(neighbours: list[Bin]) -> Bin:
    whole, *others = neighbours
    for other in others:
        whole.add_amounts(other)
        whole.high, whole.above = other.high, other.above
    return whole


def _close_gaps(bins: list[Bin], room: Room) -> None:
    """Bins reach out to the round keys between them, so that few later samples fall between."""
    may_spread = list(map(room.may_spread, bins))
    highs = [bins[0].low, *(entry.high for entry in bins)]
    lows = [*(entry.low for entry in bins), bins[-1].high]
    for at, (lower, upper) in enumerate(pairwise(bins)):
        high, low = highs[at + 1], lows[at + 1]
        if (low - high) // rules.WIDE_GAP <= max(high - highs[at], lows[at + 2] - low):
            last = border_between(high, low) - 1
            if may_spread[at]:
                lower.high = last
            if may_spread[at + 1]:
                upper.low = key_beside(last, 1)
