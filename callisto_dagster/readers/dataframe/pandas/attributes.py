"""The attributes of a DataFrame that have no operation here. Any name that pandas lacks is a column."""

from callisto_dagster.readers.dataframe.in_memory import functions

# These only look at a frame. If what they give goes into data after all, the whole frame does.
INSPECTING = functions.words(
    """
    describe info memory_usage ndim size axes attrs flags plot hist boxplot style corr cov values
    to_numpy to_dict to_records iterrows itertuples items keys equals mode
    """
)
# pandas has these too, so they are no columns. They are not followed.
NOT_FOLLOWED = functions.words(
    """
    T add_prefix add_suffix agg aggregate align asfreq asof at_time between_time combine combine_first
    compare corrwith dot droplevel ewm expanding first_valid_index from_dict from_records iat isetitem
    kurtosis last_valid_index product reindex_like reorder_levels rfloordiv rmod rolling rpow set_flags
    sparse squeeze stack swaplevel take to_clipboard to_hdf to_period to_stata to_timestamp to_xarray to_xml
    transform transpose truncate unstack update xs swifter first last swapaxes pad backfill bool iteritems
    ix lookup mad to_iceberg from_arrow select parallel_apply
    """
)
