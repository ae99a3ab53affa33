//! `fumehood audit`.

use std::collections::VecDeque;

use clap::Args;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{Span, Timestamp};
use serde_json::json;

use super::{CliExitStatus, CommonArgs, output};
use crate::Result;
use crate::reader::{AuditEvent, AuditLog, AuditRecord, Severity, to_single_line};

#[derive(Debug, Args)]
pub struct AuditArgs {
    /// Only this kind of record (repeatable)
    #[arg(long, value_enum, ignore_case = true, value_delimiter = ',')]
    event: Vec<AuditEvent>,
    /// Only findings of at least this severity: low, medium or high
    #[arg(long, value_parser = parse_severity)]
    severity: Option<Severity>,
    /// Only records whose URL contains this text
    #[arg(long, value_name = "TEXT")]
    url: Option<String>,
    /// Only records since this time: 30m, 2h, 7d, or a date or time in UTC
    #[arg(long, value_name = "WHEN", value_parser = parse_start_time)]
    since: Option<Timestamp>,
    /// Only the last N matching records
    #[arg(long, short = 'n', value_name = "N")]
    last: Option<usize>,
}

pub fn run(args: &AuditArgs, common: &CommonArgs) -> Result<CliExitStatus> {
    let log = AuditLog::new(&common.load_profile()?.audit)?;
    let print_record = |record: &AuditRecord| match common.json {
        true => output::print_json(&json!(record)),
        false => output::print_line(&format_record(record)),
    };
    let (mut last_records, mut match_count, mut damaged_count) = (VecDeque::new(), 0, 0);
    for line in log.read_records()? {
        let record = line?;
        damaged_count += usize::from(record.is_none());
        let Some(record) = record.filter(|record| args.matches_record(record)) else { continue };
        match_count += 1;
        match args.last {
            None => print_record(&record)?,
            Some(max_count) => {
                last_records.push_back(record);
                last_records.drain(..last_records.len().saturating_sub(max_count));
            }
        }
    }
    last_records.iter().try_for_each(print_record)?;
    if damaged_count > 0 {
        output::print_diagnostic(&format!(
            "fumehood: lines skipped as damaged or too new: {damaged_count}"
        ));
    }
    if match_count == 0 {
        output::print_diagnostic(&format!(
            "fumehood: nothing to show in {}",
            log.get_path(0).display()
        ));
    }
    Ok(CliExitStatus::Success)
}

impl AuditArgs {
    fn matches_record(&self, record: &AuditRecord) -> bool {
        let url_contains =
            |text: &String| record.url.to_lowercase().contains(&text.trim().to_lowercase());
        (self.event.is_empty() || self.event.contains(&record.event))
            && self.severity <= record.findings.iter().map(|finding| finding.severity).max()
            && self.url.as_ref().is_none_or(url_contains)
            && self.since.is_none_or(|since| record.time >= since)
    }
}

fn format_record(record: &AuditRecord) -> String {
    let AuditRecord { time, event, url, detail, findings, .. } = record;
    let findings = findings.iter().map(|finding| {
        let (severity, location) = (
            output::to_serialized_name(finding.severity),
            output::to_serialized_name(finding.r#where),
        );
        format!("{severity} {} ({location}): {}", finding.id, finding.text)
    });
    let details = findings.chain((!detail.is_empty()).then(|| detail.clone()));
    let header =
        format!("{time:.0} {:7} {}", output::to_serialized_name(event), to_single_line(url));
    details.fold(header, |text, line| format!("{text}\n    {}", to_single_line(&line)))
}

fn parse_severity(input: &str) -> serde_json::Result<Severity> {
    serde_json::from_value(input.trim().to_lowercase().into())
}

fn parse_start_time(input: &str) -> std::result::Result<Timestamp, &'static str> {
    let input = input.trim();
    let now = Offset::UTC.to_datetime(Timestamp::now());
    let subtract_from_now = |span: Span| now.checked_sub(span.abs());
    let parse_civil_time =
        || input.parse::<DateTime>().or_else(|_| subtract_from_now(input.to_lowercase().parse()?));
    (input.parse().or_else(|_| Offset::UTC.to_timestamp(parse_civil_time()?)))
        .map_err(|_| "expected a duration such as 30m, 2h or 7d, or a date such as 2027-01-31")
}
