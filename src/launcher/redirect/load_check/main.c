/* This is linked to Tutti's library. So it starts, in a container, only if the C library there is new enough for that.
 */
int main(void)
{
    return 0;
}
