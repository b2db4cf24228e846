# One named array, whose first axis is time.
string name
uint32[] shape
float32[] values  # row by row; NaN where there was no reading
