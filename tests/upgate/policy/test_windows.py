from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from upgate.engine.policies import read_policy
from upgate.engine.timing import Terms
from upgate.errors import BadInput
from upgate.policy.layers import parse, read_layer
from upgate.policy.windows import Calendar, Freeze, Window


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def berlin(start, end, **more):
    return Window(start=start, end=end, time_zone="Europe/Berlin", **more)


@pytest.mark.parametrize(
    ("window", "now", "opens", "closes"),
    [
        # Berlin skips 02:00 to 03:00 on 28 March 2027, and repeats that hour on 31 October.
        (berlin("22:00", "04:00"), "2027-03-27 12:00", "2027-03-27 21:00", "2027-03-28 02:00"),
        (berlin("22:00", "04:00"), "2027-10-30 12:00", "2027-10-30 20:00", "2027-10-31 03:00"),
        (berlin("02:30", "04:00"), "2027-03-27 12:00", "2027-03-28 01:00", "2027-03-28 02:00"),
        (berlin("01:00", "02:30"), "2027-03-27 12:00", "2027-03-28 00:00", "2027-03-28 01:00"),
        (berlin("02:10", "02:50"), "2027-03-27 12:00", "2027-03-29 00:10", "2027-03-29 00:50"),
        (berlin("02:00", "03:00"), "2027-10-30 12:00", "2027-10-31 00:00", "2027-10-31 02:00"),
        (berlin("00:00", "24:00", days=["sat", "sun"]), "2027-01-06 12:00", "2027-01-08 23:00", "2027-01-10 23:00"),
    ],
)
def test_windows_follow_the_wall_clock(window, now, opens, closes):
    assert Calendar([[window]], {}).opening(utc(now)) == (utc(opens), utc(closes))


@given(
    st.sampled_from(["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu"]),
    st.integers(0, 365 * 24 * 6),
)
def test_it_is_open_exactly_when_a_clock_there_says_so(zone, tens_of_minutes):
    now = utc("2027-01-01") + timedelta(minutes=10 * tens_of_minutes)
    calendar = Calendar([[Window(start="21:00", end="05:00", time_zone=zone)]], {})
    assert (not calendar.closed(now)) == (not 5 <= now.astimezone(ZoneInfo(zone)).hour < 21)


def test_a_freeze_covers_its_last_day_and_beats_a_window():
    freeze = Freeze(start="2027-12-20", end="2028-01-02", time_zone="Europe/Berlin")
    calendar = Calendar([[berlin("22:00", "04:00")]], {"year-end": freeze})
    assert (
        calendar.closed(utc("2027-12-24 22:00")) == "The freeze year-end to end. It can start at 2028-01-02 23:00 UTC."
    )


def test_a_dated_window_is_open_once_beside_a_weekly_one():
    text = """windows:
      - {start: 2027-01-09 22:00, end: "2027-01-10 04:00", time_zone: Europe/Berlin}
      - {days: [wed], start: "10:00", end: "11:00", time_zone: UTC}"""
    calendar = Calendar([parse(read_layer(text)).windows], {})
    assert [(each.opens_at, each.closes_at) for each in calendar.periods(utc("2027-01-07"))] == [
        (utc("2027-01-09 21:00"), utc("2027-01-10 03:00")),
        (utc("2027-01-13 10:00"), utc("2027-01-13 11:00")),
        (utc("2027-01-20 10:00"), utc("2027-01-20 11:00")),
    ]


@pytest.mark.parametrize(
    ("terms", "minutes", "starts"),
    [
        (Terms(), 60, "2027-01-05 02:00"),
        (Terms(), 61, "2027-01-05 21:00"),
        (Terms(), 421, None),
        (Terms(may_overrun=True), 361, "2027-01-05 02:00"),
        (Terms(not_before=utc("2027-01-05 02:30")), 60, "2027-01-05 21:00"),
        (Terms(not_after=utc("2027-01-05 22:01")), 61, "2027-01-05 21:00"),
        (Terms(not_after=utc("2027-01-05 22:00")), 61, None),
        (Terms(not_after=utc("2027-01-05 02:00"), may_overrun=True), 1, None),
    ],
)
def test_a_step_starts_in_the_first_period_that_it_fits(terms, minutes, starts):
    calendar = Calendar([[berlin("22:00", "04:00")]], {})
    opening = terms.opening(calendar, utc("2027-01-05 02:00"), timedelta(minutes=minutes))
    assert (opening and opening.start) == (starts and utc(starts))


def test_open_time_leaves_out_what_is_closed_or_too_late_to_start_in():
    windows = [berlin(f"2027-01-{day} 11:00", f"2027-01-{day} 15:00") for day in (10, 17)]
    calendar, now, hour = Calendar([windows], {}), utc("2027-01-01"), timedelta(hours=1)
    assert calendar.after_open_time(now, 5 * hour) == utc("2027-01-17 11:00")
    assert calendar.after_open_time(now, 5 * hour, needs=hour) == utc("2027-01-17 12:00")
    assert calendar.after_open_time(now, 50 * hour) == utc("2027-01-17 14:00")
    assert calendar.after_open_time(now, hour, needs=5 * hour) is None


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("windows: [{start: 22:00, end: 22:00, time_zone: UTC}]", "at `windows[0]`: this window would never be open"),
        ("windows: [{start: 25:00, end: 04:00, time_zone: UTC}]", "times of day"),
        ("windows: [{start: 22:00, end: 04:00, time_zone: CEST}]", "IANA name"),
        ("windows: [{start: 22:00, end: 04:00}]", "`time_zone` is missing"),
        ("windows: [{day: [sat], start: 22:00, end: 04:00, time_zone: UTC}]", "Did you mean `days`?"),
        ("windows: [{start: 2027-01-09 22:00, end: 04:00, time_zone: UTC}]", "must look like"),
        ("windows: [{start: 2027-01-09 22:00, end: 2027-01-09 04:00, time_zone: UTC}]", "`end` must come after"),
        ("windows: [{days: [sat], start: 2027-01-09, end: 2027-01-10, time_zone: UTC}]", "takes no `days`"),
        ("freezes: {sale: {start: 2027-02-03, end: 2027-02-01, time_zone: UTC}}", "at `freezes.sale`: `end` must come"),
        ("freezes: {sale: {start: 2027-02-30, end: 2027-03-01, time_zone: UTC}}", "must look like"),
        ("approval: {change_number: 'CHG('}", "regular expression"),
        ("approval: {automatic: true, second_person: true}", "at `approval.automatic`"),
        ("soak_minutes: nan", "soak_minutes"),
    ],
)
def test_an_impossible_rule_is_refused_with_its_place(text, said):
    with pytest.raises(BadInput) as raised:
        read_policy(text)
    assert said in raised.value.message
