"""What a matrix shows about its samples: shared variation, outliers and near copies."""
