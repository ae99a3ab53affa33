//! The recipient of a result.

/// The recipient of the result. `Model` has fewer privileges, so it is the default.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Caller {
    /// The person who runs fumehood, who may read local files and page sources.
    User,
    /// A language model, whose arguments a page may have influenced.
    #[default]
    Model,
}
