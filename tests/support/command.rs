//! Runs the built binary and parses its output.

// Each test binary uses a different subset of this module.
#![allow(dead_code)]

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

#[derive(Debug)]
pub struct CommandOutput {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn run_command(
    mut command: Command,
    arguments: &[&str],
    input: impl AsRef<[u8]>,
) -> CommandOutput {
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref().to_vec());
    std::thread::spawn(move || stdin.write_all(&input));
    let output = child.wait_with_output().unwrap();
    CommandOutput {
        status: output.status.code().unwrap(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

impl CommandOutput {
    #[track_caller]
    pub fn assert_status(self, expected_status: i32) -> Self {
        assert_eq!(self.status, expected_status, "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn assert_stderr_contains(self, expected_text: &str) -> Self {
        assert!(self.stderr.contains(expected_text), "no {expected_text:?} in {:?}", self.stderr);
        self
    }

    pub fn parse_json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not one object: {self:?}"))
    }

    /// Returns the text between the delimiters.
    #[track_caller]
    pub fn get_body(&self) -> &str {
        ParsedEnvelope::parse(&self.stdout).body
    }
}

/// The parts of a text that contains exactly one envelope, at its end.
pub struct ParsedEnvelope<'a> {
    pub preamble: &'a str,
    pub opening_delimiter: &'a str,
    pub body: &'a str,
}

impl<'a> ParsedEnvelope<'a> {
    #[track_caller]
    pub fn parse(text: &'a str) -> Self {
        assert_eq!(text.matches("UNTRUSTED_WEB_CONTENT").count(), 2, "{text}");
        let (preamble, rest) = text.split_once("<<<UNTRUSTED_WEB_CONTENT id=").unwrap();
        let (opening_delimiter, rest) = rest.split_once('\n').unwrap();
        let (body, closing_delimiter) = rest.trim_end().rsplit_once('\n').unwrap();
        let id = opening_delimiter.split(' ').next().unwrap();
        assert_eq!(closing_delimiter, format!("<<<END_UNTRUSTED_WEB_CONTENT id={id}>>>"));
        Self { preamble, opening_delimiter, body }
    }
}

pub fn get_content(result: &Value) -> &str {
    result["body"]["content"].as_str().unwrap_or_else(|| panic!("no content in {result}"))
}
