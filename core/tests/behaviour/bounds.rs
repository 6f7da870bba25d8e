//! The bounds that keep a reply, or the layout of a subject, from holding the server up.

use cellgate_core::store::Write;
use cellgate_testkit::{Reply, Simulated};

/// Rules named by their number, in so many digits, each with `limits` throttles.
fn with_rules(count: usize, digits: usize, limits: usize) -> Simulated {
    let limit = |days| format!("{{rate: 9/{days}d, algorithm: throttle}}");
    let limits = (1..=limits).map(limit).collect::<Vec<_>>().join(", ");
    let rule = |n| format!("- {{resource: r{n:0digits$}, limit: {{u: [{limits}]}}}}\n");
    let rules: String = (0..count).map(rule).collect();
    Simulated::with_rules(&format!("rules:\n{rules}"))
}

#[test]
fn stats_report_the_busiest_of_too_many_rules() {
    for (fitting, digits) in [(2048, 4), (256, 1023)] {
        let stats = with_rules(fitting, digits, 1).run("CL.STATS").to_string();
        assert_eq!(stats.matches("rule:scale:").count(), fitting);
        assert!(!stats.contains("rules_omitted"));

        let mut limiter = with_rules(fitting + 3, digits, 1);
        let last = format!("r{:0digits$}", fitting + 2);
        limiter.check(&format!("CL.CHECK k u RULE {last}"));
        let stats = limiter.run("CL.STATS");
        assert_eq!(stats.to_string().matches("rule:scale:").count(), fitting);
        assert_eq!(stats.field("rules_omitted").int(), 3);
        assert_eq!(stats.field(&format!("rule:allowed:{last}")).int(), 1);
    }
}

#[test]
fn inspect_lists_a_bounded_number_of_dimensions_and_of_limits() {
    for (fitting, limits) in [(2048, 1), (256, 16)] {
        let mut limiter = with_rules(fitting + 3, 4, limits);
        for (key, subject) in [("k", ""), ("table", "FOR ann")] {
            for number in 0..fitting + 3 {
                limiter.check(&format!("CL.CHECK {key} u {subject} RULE r{number:04}"));
            }
            let state = limiter.run(&format!("CL.INSPECT {key} {subject}"));
            assert_eq!(state.field("dimensions").list().len(), fitting, "{key}");
            assert_eq!(state.field("omitted").int(), 3, "{key}");
        }
    }
}

#[test]
fn a_subject_of_two_mebibytes_takes_no_new_field_and_still_decides() {
    let mut limiter = with_rules(4000, 1000, 1);
    let mut call = |number| limiter.run(&format!("CL.CHECK k u RULE r{number:01000}"));
    let refused = (0..4000).find(|&number| matches!(call(number), Reply::Error(_)));
    // The bound is checked when a page overflows.
    assert!(refused >= Some(2000), "{refused:?}");
    assert!(call(refused.unwrap()).matches("ERR the key has too many rules"));
    assert!(call(0).matches("0 9 7 -1 *"));
}

#[test]
fn a_subject_takes_no_new_dimension_past_its_bound_and_still_decides() {
    let rule = |n| format!("- {{resource: r{n}, limit: {{a: 9/day, b: 9/day, c: 9/day}}}}\n");
    let rules: String = (0..9000).map(rule).collect();
    let mut limiter = Simulated::with_rules(&format!("rules:\n{rules}"));
    let mut call = |n| limiter.run(&format!("CL.CHECK k a AND k b AND k c RULE r{n}"));
    let refused = (0..9000).find(|&number| matches!(call(number), Reply::Error(_)));
    assert!(refused >= Some(16_384 / 3), "{refused:?}");
    assert!(call(refused.unwrap()).matches("ERR the key has too many rules"));
    assert!(call(0).matches("0 9 7 -1 *"));
}

#[test]
fn long_sliding_windows_that_are_charged_together_are_seldom_copied_together() {
    let clauses = Vec::from_iter((0..8).map(|n| format!("k{n} SLIDINGWINDOW 9000000 1d")));
    let (mut limiter, mut copies) = (Simulated::default(), [0; 9]);
    for number in 0..20_000 {
        limiter.check(&format!("sleep 0.001 \n CL.ALL {}", clauses.join(" AND ")));
        let writes = limiter.writes().iter();
        let whole = writes.filter(|(_, write)| matches!(write, Write::Set { .. }));
        copies[whole.count()] += usize::from(number > 5000);
    }
    assert!(copies[1] > 20 && copies[4..] == [0; 5], "{copies:?}");
}
