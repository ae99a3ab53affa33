//! The functions of the isolated world that Rust calls.

#[derive(PartialEq)]
enum FunctionKind {
    Sync,
    /// The function returns a promise.
    Async,
}

macro_rules! define_script_functions {
    ($($variant:ident => ($name:literal, $kind:ident),)+) => {
        /// A function in `scripts/isolated_world`.
        #[derive(Debug, Clone, Copy)]
        pub enum ScriptFunction {
            $($variant,)+
        }

        impl ScriptFunction {
            pub(super) const ALL: &[Self] = &[$(Self::$variant,)+];

            pub(super) fn get_name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            pub(super) fn is_async(self) -> bool {
                let kind = match self {
                    $(Self::$variant => FunctionKind::$kind,)+
                };
                kind == FunctionKind::Async
            }
        }
    };
}

define_script_functions! {
    CancelNewTimers => ("cancelNewTimers", Async),
    ClearPixelQueries => ("clearPixelQueries", Sync),
    CountExpanders => ("countExpanders", Sync),
    ExtendWaitWindow => ("extendWaitWindow", Async),
    FindDismissControl => ("findDismissControl", Sync),
    FindNextExpander => ("findNextExpander", Sync),
    FindRenderedElement => ("findRenderedElement", Sync),
    FindUnreadableWords => ("findUnreadableWords", Sync),
    FinishAutoScroll => ("finishAutoScroll", Async),
    GetPageState => ("getPageState", Async),
    HasRenderedMatch => ("hasRenderedMatch", Sync),
    HideText => ("hideText", Sync),
    IsCookieControl => ("isCookieControl", Sync),
    ListWordsInView => ("listWordsInView", Sync),
    LoadLazyImages => ("loadLazyImages", Async),
    MarkTimers => ("markTimers", Async),
    PrepareField => ("prepareField", Sync),
    PrepareSnapshot => ("prepareSnapshot", Sync),
    RegisterClosedRoots => ("registerClosedRoots", Sync),
    RegisterPixelQueries => ("registerPixelQueries", Sync),
    RemoveMarks => ("removeMarks", Sync),
    RestartWaitWindow => ("restartWaitWindow", Async),
    RestoreText => ("restoreText", Sync),
    RunPendingWork => ("runPendingWork", Async),
    ScrollPage => ("scrollPage", Async),
    ScrollToEnd => ("scrollToEnd", Async),
    ScrollToFrameRect => ("scrollToFrameRect", Sync),
    ScrollToWord => ("scrollToWord", Sync),
    ScrollVirtualList => ("scrollVirtualList", Async),
}
