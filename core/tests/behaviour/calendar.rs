//! Aligned fixed windows.

use cellgate_testkit::Simulated;
use jiff::Timestamp;

fn nanos(time: &str) -> u64 {
    let time: Timestamp = format!("{time}Z").parse().unwrap();
    time.as_nanosecond() as u64
}

/// The window is spent at its first instant, still spent at its last, and new at `end`.
#[track_caller]
fn assert_window(parameters: &str, start: &str, end: &str) {
    let (start, end) = (nanos(start), nanos(end));
    let (mut limiter, call) = (
        Simulated::default(),
        format!("CL.FIXEDWINDOW k 1 {parameters} MS"),
    );
    limiter.now = start - 1;
    limiter.check(&format!("{call} => 0 1 0 -1 1"));
    limiter.now = start;
    limiter.check(&format!("{call} => 0 1 0 -1 {}", (end - start) / 1_000_000));
    limiter.now = end - 1;
    limiter.check(&format!("{call} => 1 1 0 1 1"));
    limiter.now = end;
    limiter.check(&format!("{call} => 0 1 0 -1 *"));
}

#[test]
fn multiples_of_the_window_since_1970() {
    assert_window("15m ALIGN", "2027-01-15T08:15", "2027-01-15T08:30");
    assert_window("2d ALIGN", "2027-01-14T00:00", "2027-01-16T00:00");
    assert_window("1d ALIGN", "2027-01-15T00:00", "2027-01-16T00:00");
}

#[test]
fn weeks_start_on_monday() {
    assert_window("1w ALIGN", "2026-12-28T00:00", "2027-01-04T00:00");
    assert_window("1w TZ Asia/Kolkata", "2027-01-10T18:30", "2027-01-17T18:30");
}

#[test]
fn month_ends_and_a_leap_day() {
    assert_window("1mo", "2026-12-01T00:00", "2027-01-01T00:00");
    assert_window("1mo", "2027-02-01T00:00", "2027-03-01T00:00");
    assert_window("1mo", "2028-02-01T00:00", "2028-03-01T00:00");
    assert_window("1d ALIGN", "2028-02-29T00:00", "2028-03-01T00:00");
    assert_window("1MO tz asia/tokyo", "2027-03-31T15:00", "2027-04-30T15:00");
}

#[test]
fn daylight_saving_makes_days_of_23_and_25_hours() {
    assert_window(
        "1d TZ Europe/Berlin",
        "2027-03-27T23:00",
        "2027-03-28T22:00",
    );
    assert_window(
        "1d TZ Europe/Berlin",
        "2027-10-30T22:00",
        "2027-10-31T23:00",
    );
    assert_window(
        "1w TZ America/New_York",
        "2027-03-08T05:00",
        "2027-03-15T04:00",
    );
    assert_window(
        "1mo TZ Europe/Berlin",
        "2027-02-28T23:00",
        "2027-03-31T22:00",
    );
}

#[test]
fn clocks_that_change_at_midnight() {
    // São Paulo skipped a midnight, Havana had one twice, and Samoa skipped 30 December.
    assert_window(
        "1d TZ America/Sao_Paulo",
        "2018-11-04T03:00",
        "2018-11-05T02:00",
    );
    assert_window(
        "1d TZ America/Havana",
        "2023-11-05T04:00",
        "2023-11-06T05:00",
    );
    assert_window("1d TZ Pacific/Apia", "2011-12-29T10:00", "2011-12-30T10:00");
}

#[test]
fn a_date_that_repeats_gives_no_second_quota() {
    // St. John's went from 00:01 on 7 November back to 23:01 on the 6th.
    let mut limiter = Simulated {
        now: nanos("2010-11-07T02:30:30"),
        ..Simulated::default()
    };
    limiter.check(
        "CL.FIXEDWINDOW k 1 1d TZ America/St_Johns => 0 1 0 -1 89970
         sleep 60
         CL.FIXEDWINDOW k 1 1d TZ America/St_Johns => 1 1 0 89910 89910",
    );
}
