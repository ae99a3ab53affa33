//! The internals that the tests, fuzz targets and examples use. They are not part of the API, and
//! may change in any release. Items are listed by name, so that the rest are checked for dead code.

pub mod audit {
    pub use crate::audit::{AuditEvent, AuditLog, AuditRecord};
}

pub mod browser {
    pub use crate::browser::{CdpConnection, find_browser, parse_cdp_result};
}

pub mod config {
    pub use crate::config::{ApiKeys, AuditConfig, HostRule, Limits};

    pub mod services {
        pub use crate::config::services::{list_engine_ids, list_keyed_services};
    }
}

pub mod extract {
    pub use crate::extract::{
        ContentScope, MarkdownOptions, build_training_rows, collect_links, decode_html,
        find_phrase, get_chunk, parse_html, render_html, render_markdown,
        render_markdown_with_probabilities, render_outline,
    };
}

pub mod fetch {
    pub use crate::fetch::{
        Caller, ContentMode, DocumentBody, FetchContext, Request, captions, fetch_document,
    };

    pub mod service {
        pub use crate::fetch::service::parse_retry_delay;
    }
}

pub mod injection {
    pub use crate::injection::{
        Envelope, Finding, FindingSource, ScanResult, SecretKind, Severity, WrappedText,
        compute_envelope_overhead, find_secret, sanitize_text, scan_text,
    };
}

pub mod model {
    pub mod frame {
        pub use crate::model::frame::PreparedFrame;
    }

    pub mod notice {
        pub use crate::model::notice::ResultNotice;
    }

    pub mod tree {
        pub use crate::model::tree::{DisplayType, Element, ElementLayout, HiddenText, Rect, Tree};
    }
}

pub mod net {
    pub use crate::net::{
        EgressProxy, HttpRequest, HttpResponse, NetworkPolicy, format_request_authority, parse_url,
    };
}

pub mod sandbox {
    pub use crate::sandbox::{
        Sandbox, SandboxOutput, SandboxProgram, SandboxSpec, find_program, run_program, self_test,
    };
}

pub mod search {
    pub use crate::search::EngineStatus;
}

pub mod visibility {
    pub use crate::visibility::{
        AnalyzedSnapshot, SnapshotDom, VisibilityAccumulator, select_style_properties,
    };
}
