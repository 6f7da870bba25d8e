//! The nested replies of the commands that describe rather than decide.

#[derive(Clone, Debug, PartialEq)]
pub enum Report {
    Nil,
    Integer(i64),
    Text(Vec<u8>),
    List(Vec<Report>),
    Map(Vec<(String, Report)>),
}

impl Report {
    pub(crate) fn map<'a>(pairs: impl IntoIterator<Item = (&'a str, Report)>) -> Report {
        Report::Map(
            pairs
                .into_iter()
                .map(|(name, value)| (name.into(), value))
                .collect(),
        )
    }
}

impl From<u64> for Report {
    fn from(number: u64) -> Report {
        Report::Integer(number.try_into().unwrap_or(i64::MAX))
    }
}

impl From<i64> for Report {
    fn from(number: i64) -> Report {
        Report::Integer(number)
    }
}

impl From<bool> for Report {
    fn from(flag: bool) -> Report {
        Report::Integer(flag.into())
    }
}

impl From<&str> for Report {
    fn from(text: &str) -> Report {
        Report::Text(text.into())
    }
}

impl From<String> for Report {
    fn from(text: String) -> Report {
        Report::Text(text.into())
    }
}

impl<T: Into<Report>> From<Option<T>> for Report {
    fn from(value: Option<T>) -> Report {
        value.map_or(Report::Nil, T::into)
    }
}
