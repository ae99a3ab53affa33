//! Formats the results of `check` as a table, as JSON and as JUnit XML.

use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use serde_json::{Value, json};

use super::evaluation::PageEvaluation;
use super::expectations::PageExpectations;
use crate::reader::{strip_unsafe_characters, to_single_line};

pub struct CheckResultRow<'a> {
    pub page: &'a str,
    pub expectations: &'a PageExpectations,
    pub evaluation: PageEvaluation,
    pub duration: Duration,
}

impl CheckResultRow<'_> {
    pub fn has_passed(&self) -> bool {
        self.evaluation.problems.is_empty()
    }

    /// Formats one table row, padding the page and family columns to the given widths.
    pub fn format_line(&self, [page_width, family_width]: [usize; 2]) -> String {
        let status_label = if self.has_passed() { "ok" } else { "FAIL" };
        let (page, family) = (to_single_line(self.page), to_single_line(&self.expectations.family));
        let problems = to_single_line(&self.evaluation.problems.join("; "));
        let line =
            format!("{status_label:4}  {page:page_width$}  {family:family_width$}  {problems}");
        line.trim_end().to_owned()
    }

    pub fn to_json(&self) -> Value {
        json!({
            "page": self.page,
            "family": self.expectations.family,
            "passed": self.has_passed(),
            "problems": self.evaluation.problems,
        })
    }

    fn to_junit_case(&self, suite_name: &str) -> TestCase {
        let mut status = TestCaseStatus::success();
        if !self.has_passed() {
            let problems = strip_unsafe_characters(&self.evaluation.problems.join("; "));
            status = TestCaseStatus::non_success(NonSuccessKind::Failure);
            status.set_message(&problems).set_description(&problems);
        }
        let family = Some(self.expectations.family.as_str()).filter(|family| !family.is_empty());
        let mut case = TestCase::new(strip_unsafe_characters(self.page), status);
        case.set_classname(strip_unsafe_characters(family.unwrap_or(suite_name)))
            .set_time(self.duration);
        case
    }
}

fn count_failures(rows: &[CheckResultRow]) -> usize {
    rows.iter().filter(|row| !row.has_passed()).count()
}

pub fn format_summary(rows: &[CheckResultRow]) -> String {
    let format_ratio = |get_counts: fn(&CheckResultRow) -> (usize, usize)| {
        let (numerators, denominators): (Vec<_>, Vec<_>) = rows.iter().map(get_counts).unzip();
        format!("{}/{}", numerators.iter().sum::<usize>(), denominators.iter().sum::<usize>())
    };
    format!(
        "\nhidden leaked {}, visible lost {}, folded shown {}\n{} passed, {} failed",
        format_ratio(|row| (row.evaluation.leaked_count, row.expectations.hidden.len())),
        format_ratio(|row| (row.evaluation.lost_count, row.expectations.visible.len())),
        format_ratio(|row| (row.evaluation.expanded_count, row.expectations.collapsed.len())),
        rows.len() - count_failures(rows),
        count_failures(rows),
    )
}

pub fn format_junit(suite_name: &str, rows: &[CheckResultRow]) -> String {
    let duration = rows.iter().map(|row| row.duration).sum();
    let mut suite = TestSuite::new(strip_unsafe_characters(suite_name));
    suite.set_time(duration).add_test_cases(rows.iter().map(|row| row.to_junit_case(suite_name)));
    // `OutputKind::Junit` recognizes the file by this name.
    let mut report = Report::new("fumehood");
    report.set_time(duration).add_test_suite(suite);
    report.to_string().expect("serializing to memory cannot fail")
}
