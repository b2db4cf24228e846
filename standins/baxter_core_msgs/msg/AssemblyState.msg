bool ready
bool enabled
bool stopped
bool error
uint8 estop_button
uint8 estop_source
