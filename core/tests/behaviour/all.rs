//! `CL.ALL`.

use crate::check_each_algorithm;
use cellgate_testkit::Simulated;

#[test]
fn a_refusal_or_an_error_charges_no_clause() {
    check_each_algorithm(
        &[],
        "CL.FIXEDWINDOW full 1 60
         CL.ALL CLAUSE AND full FIXEDWINDOW 1 60 DETAIL => 1 1 0 60 60 1 0 3 3 -1 0 1 1 0 60 60
         CL.ALL CLAUSE AND full TOKENBUCKET 1 1 60 => WRONGTYPE
         CL.ALL CLAUSE AND big TOKENBUCKET 9 1 36525d 2 => ERR
         CL.ALL CLAUSE PEEK => 0 3 2 -1 *
         EXISTS k => 0",
    );
}

#[test]
fn a_refusal_withholds_refunds_and_force() {
    Simulated::default().check(
        "CL.FIXEDWINDOW a 5 60 3
         CL.ALL a FIXEDWINDOW 5 60 -2 AND b FIXEDWINDOW 5 60 9 FORCE AND c FIXEDWINDOW 0 60 => 1 0 0 -1 0
         CL.FIXEDWINDOW a 5 60 0 => 0 5 2 -1 60
         EXISTS b => 0",
    );
}

#[test]
fn the_longest_wait_decides_a_refusal() {
    Simulated::default().check(
        "CL.ALL a FIXEDWINDOW 1 10 AND b FIXEDWINDOW 1 60 AND c SLIDINGWINDOW 1 60
         CL.ALL a FIXEDWINDOW 1 10 AND b FIXEDWINDOW 1 60 AND c SLIDINGWINDOW 1 60 DETAIL => 1 1 0 60 60 1 1 1 0 10 10 1 1 0 60 60 1 1 0 60 60
         CL.ALL b FIXEDWINDOW 1 60 AND a FIXEDWINDOW 1 10 2 => 1 1 0 -1 10",
    );
}

#[test]
fn the_least_remaining_decides_an_admission_with_the_longest_delay() {
    Simulated::default().check(
        "CL.LEAKYBUCKET queue 50 10 1
         CL.OVERRIDE vip ALLOW FOREVER
         CL.ALL vip FIXEDWINDOW 1 60 AND queue LEAKYBUCKET 50 10 1 AND a FIXEDWINDOW 5 60 AND b FIXEDWINDOW 5 10 MS DETAIL => 0 5 4 100 60000 2 0 1 1 -1 0 0 50 48 100 200 0 5 4 -1 60000 0 5 4 -1 10000",
    );
}

#[test]
fn only_a_clause_that_refuses_starts_its_penalty() {
    Simulated::default().check(
        "CL.FIXEDWINDOW b 1 60
         CL.ALL a FIXEDWINDOW 1 60 PENALTY 1d AND b FIXEDWINDOW 1 60 PENALTY 1h => 1 1 0 3600 3600
         CL.OVERRIDE a CLEAR => 0
         CL.OVERRIDE b CLEAR => 1",
    );
}

#[test]
fn up_to_64_clauses_with_any_key_names() {
    let call = |count| {
        let clauses: Vec<_> = (0..count)
            .map(|key| format!("{key} FIXEDWINDOW 5 60"))
            .collect();
        format!("CL.ALL {}", clauses.join(" AND "))
    };
    let mut limiter = Simulated::default();
    limiter.check(&format!(
        "{} => ERR a call takes at most 64 clauses",
        call(65)
    ));
    limiter.check(&format!("{} => 0 5 4 -1 60", call(64)));
    limiter.check("CL.ALL AND FIXEDWINDOW 2 60 and and fixedwindow 1 60 AND MS FIXEDWINDOW 3 60 => 0 1 0 -1 60");
}
